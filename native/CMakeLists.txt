find_package(Threads REQUIRED)

add_library(mmaemu STATIC
  io/environment.cpp
  io/load.cpp
  io/machine.cpp
  io/output_file.cpp
  threads/scaled_mm.cpp)
add_library(mmaemu::mmaemu ALIAS mmaemu)
target_include_directories(mmaemu
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE .)
target_link_libraries(mmaemu
  PUBLIC mmaemu_core
  PRIVATE Threads::Threads $<BUILD_INTERFACE:mmaemu_internals>)

if(MMAEMU_CLI)
  find_package(CLI11 2.1 CONFIG REQUIRED)
  find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
  add_executable(mmaemu_cli
    cli/main.cpp
    cli/console.cpp
    cli/diff_command.cpp
    cli/dot_command.cpp
    cli/explain_command.cpp
    cli/gemm_command.cpp
    cli/gemm_report.cpp
    cli/info_command.cpp
    cli/inputs.cpp
    cli/options.cpp
    cli/outputs.cpp
    cli/plan_report.cpp
    cli/progress_bar.cpp
    cli/tables_command.cpp
    cli/trace_report.cpp)
  set_target_properties(mmaemu_cli PROPERTIES OUTPUT_NAME mmaemu INSTALL_RPATH_USE_LINK_PATH ON)
  target_include_directories(mmaemu_cli PRIVATE .)
  # Nothing here is hot, and -O1 halves the first build.
  target_compile_options(mmaemu_cli PRIVATE $<$<CONFIG:Release>:-O1> $<$<CONFIG:Sanitize>:-O0>)
  target_link_libraries(mmaemu_cli PRIVATE mmaemu mmaemu_internals CLI11::CLI11 OpenSSL::Crypto)
  install(TARGETS mmaemu_cli)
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
