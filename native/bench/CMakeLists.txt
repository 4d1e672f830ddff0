find_library(OPENBLAS_LIBRARY openblas HINTS ${OpenBLAS_ROOT}/lib REQUIRED)
find_path(OPENBLAS_INCLUDE_DIR openblas_config.h HINTS ${OpenBLAS_ROOT}/include
          PATH_SUFFIXES openblas REQUIRED)

add_executable(mmaemu_bench bench.cpp)
target_link_libraries(mmaemu_bench PRIVATE mmaemu mmaemu_internals ${OPENBLAS_LIBRARY})
target_include_directories(mmaemu_bench SYSTEM PRIVATE ${OPENBLAS_INCLUDE_DIR})
set_target_properties(mmaemu_bench PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

add_executable(mmaemu_bench_tables tables.cpp)
target_link_libraries(mmaemu_bench_tables PRIVATE mmaemu_core mmaemu_internals)

add_executable(mmaemu_bench_attention attention.cpp)
target_link_libraries(mmaemu_bench_attention PRIVATE mmaemu_core mmaemu_internals)
