find_package(Threads REQUIRED)

add_library(mmaemu STATIC
  ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp
  cublaslt/algorithms.cpp
  cublaslt/live_query.cpp
  cublaslt/record.cpp
  cublaslt/replay.cpp
  cublaslt/workspaces.cpp
  cuda/dispatch.cpp
  cuda/selftest.cpp
  io/cache.cpp
  io/environment.cpp
  io/load.cpp
  io/machine.cpp
  io/output_file.cpp
  probe/advice.cpp
  probe/report_json.cpp
  threads/attention.cpp
  threads/products.cpp
  threads/scaled_mm.cpp)
add_library(mmaemu::mmaemu ALIAS mmaemu)
target_include_directories(mmaemu
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE .)
target_link_libraries(mmaemu
  PUBLIC mmaemu_core
  PRIVATE Threads::Threads $<BUILD_INTERFACE:mmaemu_internals>)

# Nothing here is hot: the kernels are in core, or compiled at run time.
target_compile_options(mmaemu PRIVATE ${cold_code})

# NVRTC gets the kernels' headers from the library, as text.
function(read_embedded file variable)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} ${variable})
  return(PROPAGATE ${variable})
endfunction()
read_embedded(../tables/models.json models)
set(headers)
function(embed_headers root folder)
  foreach(name ${ARGN})
    read_embedded(${root}/${folder}/${name}.h text)
    string(APPEND headers "{\"${folder}/${name}.h\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  return(PROPAGATE headers)
endfunction()
embed_headers(../core/include mmaemu unit_family)
embed_headers(../core/src numerics amd_rules epilogue tf32)
embed_headers(. cuda/kernels amd arguments counter decoder device frame groups list plain product
  stage strip terms tile tiled wide wide_decoder)
configure_file(io/embedded.cpp.in embedded.cpp @ONLY)

# Only headers are needed: NVIDIA's libraries are loaded at run time.
if(MMAEMU_CUDA AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  find_path(MMAEMU_CUDA_HEADERS cublasLt.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include)
  set(headers_found ${MMAEMU_CUDA_HEADERS})
  if(headers_found AND EXISTS ${headers_found}/nvrtc.h AND EXISTS ${headers_found}/nvml.h AND EXISTS ${headers_found}/cuda.h)
    file(STRINGS ${headers_found}/cuda.h is_recent REGEX "define CUDA_VERSION (1[2-9]|[2-9][0-9])[0-9][0-9][0-9]")
  endif()
endif()
if(is_recent)
  add_library(mmaemu_cuda_headers INTERFACE)
  target_include_directories(mmaemu_cuda_headers SYSTEM INTERFACE ${MMAEMU_CUDA_HEADERS})
  target_include_directories(mmaemu_cuda_headers INTERFACE .)
  target_link_libraries(mmaemu PRIVATE $<BUILD_INTERFACE:mmaemu_cuda_headers> ${CMAKE_DL_LIBS})
  target_sources(mmaemu PRIVATE
    cublaslt/cublaslt.cpp
    cuda/acceptance.cpp
    cuda/backends.cpp
    cuda/choice.cpp
    cuda/compiler.cpp
    cuda/driver.cpp
    cuda/gate.cpp
    cuda/host_data.cpp
    cuda/kernel.cpp
    cuda/kernel_arguments.cpp
    cuda/launch.cpp
    cuda/shared_library.cpp
    probe/atomics.cpp
    probe/nvml.cpp
    probe/survey.cpp)
else()
  message(STATUS "Without the headers of CUDA 12 or later, the CUDA backends are left out")
  target_sources(mmaemu PRIVATE cuda/absent.cpp)
endif()

if(MMAEMU_CLI)
  find_package(CLI11 2.1 CONFIG REQUIRED)
  find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
  add_executable(mmaemu_cli
    cli/main.cpp
    cli/attention_command.cpp
    cli/attention_report.cpp
    cli/compile_command.cpp
    cli/console.cpp
    cli/diff_command.cpp
    cli/dot_command.cpp
    cli/explain_command.cpp
    cli/sweep_report.cpp
    cli/gemm_command.cpp
    cli/gemm_report.cpp
    cli/grammar.cpp
    cli/identify_command.cpp
    cli/info_command.cpp
    cli/input_files.cpp
    cli/inputs.cpp
    cli/options.cpp
    cli/outputs.cpp
    cli/plan_report.cpp
    cli/probe_command.cpp
    cli/progress_bar.cpp
    cli/quantize_command.cpp
    cli/record_command.cpp
    cli/run.cpp
    cli/selftest_command.cpp
    cli/tables.cpp
    cli/tables_command.cpp
    cli/trace_report.cpp)
  # Otherwise clang-tidy follows every path of calls from main(), for minutes.
  set_source_files_properties(cli/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set_target_properties(mmaemu_cli PROPERTIES OUTPUT_NAME mmaemu INSTALL_RPATH_USE_LINK_PATH ON)
  target_include_directories(mmaemu_cli PRIVATE .)
  target_compile_options(mmaemu_cli PRIVATE ${cold_code})
  target_link_libraries(mmaemu_cli PRIVATE mmaemu mmaemu_internals CLI11::CLI11 OpenSSL::Crypto)
  install(TARGETS mmaemu_cli)
endif()

if(MMAEMU_PYTHON)
  add_subdirectory(python)
endif()
if(MMAEMU_BENCH)
  add_subdirectory(bench)
endif()

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/mmaemu)
write_basic_package_version_file(mmaemu-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS mmaemu mmaemu_core EXPORT mmaemu-targets)
install(EXPORT mmaemu-targets NAMESPACE mmaemu:: DESTINATION ${package_dir})
install(FILES mmaemu-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/mmaemu-config-version.cmake
        DESTINATION ${package_dir})
install(DIRECTORY ../core/include/ include/ TYPE INCLUDE)
install(FILES ../LICENSE ../NOTICE TYPE DOC)
