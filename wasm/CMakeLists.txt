# The npm package, laid out in package/ of the build folder.
set(package ${PROJECT_BINARY_DIR}/package)

add_executable(mmaemu_wasm
  bindings/analysis.cpp
  bindings/attention.cpp
  bindings/bands.cpp
  bindings/call.cpp
  bindings/files.cpp
  bindings/module.cpp
  bindings/options.cpp
  bindings/plans.cpp
  bindings/platforms.cpp
  bindings/product.cpp
  bindings/quantized.cpp
  bindings/small_libc.cpp
  bindings/tensors.cpp)
target_include_directories(mmaemu_wasm PRIVATE .)
target_link_libraries(mmaemu_wasm PRIVATE mmaemu_core mmaemu_internals embind)
set_target_properties(mmaemu_wasm PROPERTIES
  OUTPUT_NAME mmaemu RUNTIME_OUTPUT_DIRECTORY ${package}/dist)
# engine.ts hands the module its code, so the glue needs nothing of Node's, which bundlers dislike.
# With no eval(), a page's content security policy can stay strict.
target_link_options(mmaemu_wasm PRIVATE --no-entry -sEXPORT_ES6 -sENVIRONMENT=web -sFILESYSTEM=0
  -sDYNAMIC_EXECUTION=0 -sINCOMING_MODULE_JS_API=instantiateWasm -sMAXIMUM_MEMORY=2GB
  -sINITIAL_HEAP=8MB -sMALLOC=emmalloc -Oz --profiling-funcs
  -sBINARYEN_EXTRA_PASSES=--gufa,-Oz,--one-caller-inline-max-function-size=8
  "SHELL:-Wl,-mllvm,-enable-merge-functions" "SHELL:-Wl,-mllvm,-inline-threshold=-15000"
  -Wl,--wrap=strtod,--wrap=vfprintf)
# Functions of like names have like code, so gzip finds 4% more to share if they are neighbours, and
# not inlined into their callers. The names are kept until here for that.
find_program(WASM_OPT wasm-opt HINTS $ENV{EM_BINARYEN_ROOT}/bin NO_CMAKE_FIND_ROOT_PATH REQUIRED)
add_custom_command(TARGET mmaemu_wasm POST_BUILD WORKING_DIRECTORY ${package}/dist
  COMMAND ${WASM_OPT} mmaemu.wasm -o mmaemu.wasm --generate-global-effects -Oz
          --one-caller-inline-max-function-size=8 --coalesce-locals-learning --reorder-locals
          --reorder-functions-by-name --strip-debug
          --enable-bulk-memory --enable-exception-handling --enable-multivalue
          --enable-nontrapping-float-to-int --enable-reference-types --enable-simd)

# Bundlers find a file only through a URL that is spelled out.
set(urls "")
foreach(table IN LISTS shipped_tables)
  cmake_path(GET table STEM LAST_ONLY id)
  configure_file(${table} ${package}/dist/tables/${id}.zst COPYONLY)
  string(APPEND urls "  \"${id}\": new URL(\"./tables/${id}.zst\", import.meta.url),\n")
endforeach()
file(CONFIGURE OUTPUT ${package}/dist/table-urls.js
  CONTENT "export const tableUrls = () => ({\n${urls}});\n")

configure_file(package.json ${package}/package.json @ONLY)
foreach(file README.md THIRD-PARTY.md ../LICENSE ../NOTICE)
  configure_file(${file} ${package}/ COPYONLY)
endforeach()

set(sources arrays.ts attention-types.ts bands.ts engine.ts errors.ts failure.ts index.ts library.ts
  mmaemu.d.ts node.ts pool.ts runtime.ts serve.ts table-urls.d.ts tables.ts types.ts worker-node.ts
  worker-web.ts)
list(TRANSFORM sources PREPEND src/)
add_custom_command(OUTPUT ${package}/dist/index.js
  COMMAND ${PROJECT_SOURCE_DIR}/node_modules/.bin/tsc -p ${CMAKE_CURRENT_SOURCE_DIR}
          --noEmit false --outDir ${package}/dist
  DEPENDS ${sources} tsconfig.json)
add_custom_target(npm_package ALL DEPENDS mmaemu_wasm ${package}/dist/index.js)
