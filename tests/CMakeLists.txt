# A unity build's sources are in the build folder, so clang-tidy looks there.
configure_file(.clang-tidy . COPYONLY)

set(test_code ${cold_code} -fno-lto)

add_library(catch_main STATIC support/catch_main.cpp)
target_compile_features(catch_main PUBLIC cxx_std_20)
target_compile_options(catch_main PRIVATE -O0 -fno-lto)
if(MMAEMU_PORTABLE_HEADERS)
  target_include_directories(catch_main SYSTEM PUBLIC ${MMAEMU_PORTABLE_HEADERS})
else()
  find_package(Catch2 2.13 CONFIG REQUIRED)
  target_link_libraries(catch_main PUBLIC Catch2::Catch2)
endif()

# It does not link core, so it cannot include a header of core's.
add_library(wide_model STATIC support/amd_model.cpp support/attention_model.cpp support/wide_model.cpp)
target_compile_features(wide_model PUBLIC cxx_std_20)
target_include_directories(wide_model PUBLIC .)

# The part of the conformance suite that CUDA's kernels also go through.
add_library(gemm_suite OBJECT conformance/amd.cpp conformance/gemm.cpp conformance/recipes.cpp
  conformance/recordings.cpp conformance/summation.cpp conformance/worked_values.cpp)
target_compile_options(gemm_suite PRIVATE ${test_code})
target_link_libraries(gemm_suite PUBLIC catch_main wide_model mmaemu_core mmaemu_internals)

# Needs core alone, so that it builds wherever core does.
add_executable(conformance
  conformance/analysis.cpp
  conformance/attention.cpp
  conformance/attention_analysis.cpp
  conformance/attention_plan.cpp
  conformance/attention_recordings.cpp
  conformance/backends.cpp
  conformance/dot.cpp
  conformance/files.cpp
  conformance/few_rows.cpp
  conformance/formats.cpp
  conformance/identify.cpp
  conformance/models.cpp
  conformance/parts.cpp
  conformance/plan.cpp
  conformance/prediction.cpp
  conformance/profiles.cpp
  conformance/quantize.cpp
  conformance/special.cpp
  conformance/tables.cpp
  conformance/text.cpp
  conformance/torch_ops.cpp
  conformance/trace.cpp
  support/cpu_backends.cpp)
target_compile_options(conformance PRIVATE ${test_code})
target_link_libraries(conformance PRIVATE gemm_suite)
if(EMSCRIPTEN)
  set_target_properties(conformance PROPERTIES SUFFIX .cjs)
  target_link_options(conformance PRIVATE -O1 -sNODERAWFS -sENVIRONMENT=node -sEXIT_RUNTIME
    --pre-js ${CMAKE_CURRENT_SOURCE_DIR}/support/node_environment.js)
endif()

# Whole binaries are registered: discovery would find nothing, and pass, if one died at start-up.
add_test(NAME conformance COMMAND conformance "~[recordings]~[.]")
add_test(NAME recordings COMMAND conformance "[recordings]")
add_test(NAME identify_unsampled CONFIGURATIONS full COMMAND conformance "[identify-calls]")
set_tests_properties(recordings identify_unsampled PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED:")

if(TARGET mmaemu)
  add_executable(native_tests fuzz/targets.cpp native/corpus.cpp native/io.cpp native/threads.cpp
    support/cpu_backends.cpp)
  set_source_files_properties(native/corpus.cpp PROPERTIES
    COMPILE_DEFINITIONS MMAEMU_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/corpus")
  target_compile_options(native_tests PRIVATE ${test_code})
  target_link_libraries(native_tests PRIVATE catch_main wide_model mmaemu mmaemu_internals)
  if(NOT CMAKE_BUILD_TYPE STREQUAL Sanitize)
    foreach(sign positive negative)
      add_test(NAME special_${sign} CONFIGURATIONS full COMMAND conformance "[every-${sign}]")
    endforeach()
  endif()
  add_test(NAME native COMMAND native_tests)
  set_tests_properties(native PROPERTIES ENVIRONMENT MMAEMU_DISABLE_CUDA=1)
endif()

if(TARGET mmaemu_cuda_headers)
  add_subdirectory(cuda)
endif()

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzzer fuzz/fuzzer.cpp fuzz/targets.cpp)
  target_include_directories(fuzzer PRIVATE .)
  target_link_libraries(fuzzer PRIVATE mmaemu_core mmaemu_internals -fsanitize=fuzzer)
endif()
