cmake_minimum_required(VERSION 3.25)
project(libmmaemu VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "The matrix products of NVIDIA's and AMD's GPUs, bit for bit, on any machine")

option(MMAEMU_CLI "Build the mmaemu command (needs CLI11 and OpenSSL)" ON)
option(MMAEMU_CUDA "Build the CUDA backends, if the headers of CUDA are found" ON)
option(MMAEMU_PYTHON "Build the Python package (needs the command, and nanobind 3.1)" OFF)
option(MMAEMU_TESTS "Build the tests (needs Catch2 2)" OFF)
option(MMAEMU_BENCH "Build the benchmark (needs OpenBLAS)" OFF)
set(MMAEMU_PORTABLE_HEADERS "" CACHE PATH
    "For a cross build of core alone: a folder with its dependencies' headers, and no others")
set(MMAEMU_ZSTD_SOURCES "" CACHE PATH "zstd's lib folder, to compile in place of the system's zstd")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
include(GNUInstallDirs)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Fast math and contraction would change bits. Without traps, the epilogue can be vectorised.
add_compile_options(-fno-fast-math -ffp-contract=off -fno-trapping-math
                    -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# Position-independent code would otherwise keep GCC from inlining what is not static.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-semantic-interposition>)

# For code that is not hot: it halves the time of a build.
set(cold_code $<IF:$<CONFIG:Sanitize,Debug>,-O0,-O1>)

file(GLOB shipped_tables tables/*.zst)

if(EMSCRIPTEN)
  set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
  # Only our own code takes -flto: at the link, it would have Emscripten rebuild its libraries.
  add_compile_options(-Oz -flto -msimd128 -fwasm-exceptions -fno-c++-static-destructors
                      -fno-threadsafe-statics -DFMT_USE_LOCALE=0 -DFMT_OPTIMIZE_SIZE=2
                      -DFMT_BUILTIN_TYPES=0 $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti> -DEMSCRIPTEN_HAS_UNBOUND_TYPE_NAMES=0)
  add_link_options(-Wno-version-check -fwasm-exceptions -fno-rtti -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=1MB)
endif()

add_subdirectory(core)
if(EMSCRIPTEN)
  add_subdirectory(wasm)
endif()
if(NOT MMAEMU_PORTABLE_HEADERS)
  add_subdirectory(native)
endif()
if(MMAEMU_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
