# What the WebAssembly build adds. package.json has the rest of its toolchain.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - emscripten=4.0.9
  - nodejs=24
  - python=3.12
