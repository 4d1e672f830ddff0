# WebAssembly's optimiser. The one that conda-forge's Emscripten comes with is too old for it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - binaryen=121
