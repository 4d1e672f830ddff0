# The Python package, laid out in python/libmmaemu of the build folder. Wheels take the component
# "python".
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3.1 CONFIG REQUIRED)

# With the backend in a package of its own, one abi3 module serves Python 3.10 and later.
nanobind_add_module(mmaemu_python BACKEND_MODULE nanobind_backend NB_SUPPRESS_WARNINGS
  bindings/arguments.cpp
  bindings/attention.cpp
  bindings/module.cpp
  bindings/placement.cpp
  bindings/platforms.cpp
  bindings/product.cpp
  bindings/tensors.cpp
  bindings/torch_ops.cpp)
set(package ${PROJECT_BINARY_DIR}/python/libmmaemu)
set_target_properties(mmaemu_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH_USE_LINK_PATH ON UNITY_BUILD ON)
target_include_directories(mmaemu_python PRIVATE . ..)
target_link_libraries(mmaemu_python PRIVATE mmaemu mmaemu_internals)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # Another package may have its own copy of a library that these archives use.
  target_link_options(mmaemu_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

file(GLOB sources CONFIGURE_DEPENDS libmmaemu/*)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources ITEMS ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mmaemu)
  cmake_path(GET source FILENAME name)
  if(NOT name STREQUAL __pycache__)
    file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
  endif()
endforeach()

install(TARGETS mmaemu_python mmaemu_cli DESTINATION libmmaemu COMPONENT python EXCLUDE_FROM_ALL)
