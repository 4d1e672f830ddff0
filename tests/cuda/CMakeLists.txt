# One library stands in for all four of NVIDIA's. It has no part of ours but the kernels' source.
add_library(cuda_doubles SHARED cublaslt_double.cpp driver_double.cpp nvml_double.cpp nvrtc_double.cpp shim.cpp)
set_target_properties(cuda_doubles PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Under the driver's name, so that a test can have it loaded already.
set_target_properties(cuda_doubles PROPERTIES NO_SONAME ON)
target_link_options(cuda_doubles PRIVATE -Wl,-soname,libcuda.so.1)
target_include_directories(cuda_doubles PRIVATE ${PROJECT_SOURCE_DIR}/core/include ${PROJECT_SOURCE_DIR}/core/src)
target_compile_options(cuda_doubles PRIVATE -fno-semantic-interposition $<$<CONFIG:Release>:-O2>)
target_link_libraries(cuda_doubles PRIVATE mmaemu_cuda_headers wide_model)

add_executable(cuda_tests kernels.cpp launches.cpp tuned.cpp)
target_compile_options(cuda_tests PRIVATE -O0)
target_link_libraries(cuda_tests PRIVATE gemm_suite mmaemu mmaemu_cuda_headers)
add_dependencies(cuda_tests cuda_doubles)

add_test(NAME cuda COMMAND cuda_tests "~[no-gemm]")
add_test(NAME cuda_unsampled CONFIGURATIONS full COMMAND cuda_tests "~[no-gemm]")
# gpu-check runs these on any GPU, and this one has the fewest kernels and the least shared memory.
add_test(NAME cuda_on_a_t4 COMMAND cuda_tests "[cuda]")
set(settings MMAEMU_CACHE_DIR=set:${CMAKE_CURRENT_BINARY_DIR}/cache)
foreach(library LIBCUDA NVRTC CUBLASLT NVML)
  list(APPEND settings MMAEMU_${library}_PATH=set:$<TARGET_FILE:cuda_doubles>)
endforeach()
# They run at the same time, and each counts its own calls.
foreach(test cuda cuda_unsampled cuda_on_a_t4)
  set_property(TEST ${test} PROPERTY ENVIRONMENT_MODIFICATION
    ${settings} DOUBLE_LOG=set:${CMAKE_CURRENT_BINARY_DIR}/${test}.log)
endforeach()
set_property(TEST cuda APPEND PROPERTY ENVIRONMENT_MODIFICATION
  MMAEMU_TEST_SAMPLE=set:$<IF:$<CONFIG:Sanitize>,64,8>)
set_property(TEST cuda_on_a_t4 APPEND PROPERTY ENVIRONMENT_MODIFICATION
  MMAEMU_TEST_SAMPLE=set:64 DOUBLE_MACHINE=set:turing)

add_executable(gpu_check gpu_check.cpp)
target_compile_options(gpu_check PRIVATE -O0)
target_link_libraries(gpu_check PRIVATE mmaemu mmaemu_internals mmaemu_cuda_headers)
# Only the native build's is run.
if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
  set_target_properties(gpu_check PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
