# Portable C++20: no file system, environment, threads or printing.
file(GLOB layers src/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${layers})
file(GLOB sources src/*/*.cpp)
add_library(mmaemu_core STATIC ${sources})
add_library(mmaemu::core ALIAS mmaemu_core)
set_target_properties(mmaemu_core PROPERTIES EXPORT_NAME core)
target_compile_features(mmaemu_core PUBLIC cxx_std_20)
target_include_directories(mmaemu_core PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_source_files_properties(src/support/version.cpp PROPERTIES
  COMPILE_DEFINITIONS MMAEMU_VERSION="${PROJECT_VERSION}")
# Only the accumulator changes the rounding mode. The kernel that it calls has no inexact constant
# to fold, and this flag would keep its epilogue scalar.
set_source_files_properties(src/kernel/tile_accumulator.cpp PROPERTIES COMPILE_OPTIONS -frounding-math)

# A unity build compiles each group as one file.
set_target_properties(mmaemu_core PROPERTIES UNITY_BUILD_MODE GROUP)
function(set_group_options group options)
  set_source_files_properties(
    ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/mmaemu_core.dir/Unity/unity_${group}_cxx.cxx
    PROPERTIES COMPILE_OPTIONS ${options})
endfunction()

# Highway includes this file again for each target.
set_source_files_properties(src/kernel/simd_targets.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(EMSCRIPTEN)
  # The rest is compiled for size. This also replaces -frounding-math, as there is only one mode.
  # These files keep away from fmt, or their larger copy of it would be the one that is linked.
  set_source_files_properties(src/kernel/simd_targets.cpp src/kernel/tile_accumulator.cpp
    src/kernel/reference.cpp src/numerics/chain.cpp src/numerics/step.cpp src/numerics/format.cpp
    src/analysis/exact.cpp src/files/tensor.cpp src/kernel/wide_gather.cpp src/attention/band.cpp
    src/attention/softmax.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-lto")
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP all)
  # Nothing that these call throws, unless memory runs out. Most of their code would clean up then.
  # A catch in one of them would be ignored.
  set_source_files_properties(src/report/json.cpp src/report/identify_json.cpp src/identify/words.cpp
    src/identify/epilogue_faults.cpp src/identify/limits.cpp src/identify/narrow_sums.cpp
    src/identify/product_faults.cpp src/identify/residuals.cpp src/kernel/acceptance.cpp
    src/kernel/cpu_kernels.cpp src/kernel/self_check.cpp
    src/numerics/amd_step.cpp src/operand/awkward.cpp src/plan/torch_rules.cpp
    src/platform/preset_table.cpp src/report/attention_json.cpp src/splitk/advice.cpp
    PROPERTIES UNITY_GROUP calm)
  set_group_options(calm -fignore-exceptions)
else()
  # By layers, so that an edit costs only its own. Those that run once for a call, and not once for
  # an element, are optimised less.
  foreach(source IN LISTS sources)
    string(REGEX REPLACE ".*/(.+)/.+" "\\1" layer ${source})
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${layer})
  endforeach()
  foreach(layer platform plan request report)
    set_group_options(${layer} ${cold_code})
  endforeach()
endif()

# The shipped tables, as string literals.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shipped_tables})
set(cases "")
foreach(table IN LISTS shipped_tables)
  cmake_path(GET table STEM LAST_ONLY id)
  file(READ ${table} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
  string(APPEND cases "  if (id == \"${id}\") return bytes(\"${escaped}\"sv);\n")
endforeach()
configure_file(src/splitk/shipped_files.cpp.in shipped_files.cpp @ONLY)
target_sources(mmaemu_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/shipped_files.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/shipped_files.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)

# The headers under src/, and what they need, for this project's other targets.
add_library(mmaemu_internals INTERFACE)
target_include_directories(mmaemu_internals INTERFACE src)
target_link_libraries(mmaemu_core PRIVATE $<BUILD_INTERFACE:mmaemu_internals>)

if(MMAEMU_PORTABLE_HEADERS)
  target_include_directories(mmaemu_internals SYSTEM INTERFACE ${MMAEMU_PORTABLE_HEADERS})
  target_compile_definitions(mmaemu_internals INTERFACE FMT_HEADER_ONLY)
else()
  find_package(hwy 1.0.3 CONFIG REQUIRED)
  find_package(fmt 9 CONFIG REQUIRED)
  find_package(nlohmann_json 3.11 CONFIG REQUIRED)
  find_package(FastFloat CONFIG REQUIRED)
  find_path(UTFCPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp REQUIRED)
  target_link_libraries(mmaemu_internals INTERFACE fmt::fmt nlohmann_json::nlohmann_json)
  target_link_libraries(mmaemu_core PRIVATE
    hwy::hwy fmt::fmt $<BUILD_INTERFACE:FastFloat::fast_float>)
  target_include_directories(mmaemu_core SYSTEM PRIVATE ${UTFCPP_INCLUDE_DIR})
endif()

if(MMAEMU_ZSTD_SOURCES)
  enable_language(C)
  file(GLOB zstd_sources ${MMAEMU_ZSTD_SOURCES}/common/*.c ${MMAEMU_ZSTD_SOURCES}/*compress/*.c)
  set_source_files_properties(${zstd_sources} PROPERTIES
    COMPILE_OPTIONS "-w;-Os" COMPILE_DEFINITIONS 
    "ZSTD_DISABLE_ASM;ZSTD_NO_INLINE;HUF_FORCE_DECOMPRESS_X1;ZSTD_FORCE_DECOMPRESS_SEQUENCES_SHORT")
  target_sources(mmaemu_core PRIVATE ${zstd_sources})
  target_include_directories(mmaemu_core SYSTEM PRIVATE ${MMAEMU_ZSTD_SOURCES})
elseif(MMAEMU_PORTABLE_HEADERS)
  target_link_libraries(mmaemu_core PRIVATE zstd)
else()
  find_package(zstd 1.5 CONFIG REQUIRED)
  target_link_libraries(mmaemu_core PRIVATE zstd::libzstd_shared)
endif()
