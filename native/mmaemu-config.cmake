# find_package(mmaemu) gives mmaemu::mmaemu, and mmaemu::core for the portable part alone.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(hwy CONFIG)
find_dependency(fmt CONFIG)
find_dependency(zstd CONFIG)
include(${CMAKE_CURRENT_LIST_DIR}/mmaemu-targets.cmake)
