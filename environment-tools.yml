# What `./dev test`, `./dev lint` and `./dev bench` add: linters, the Python tests and the yardstick.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22.1
  - clangxx=22.1
  - compiler-rt=22.1
  - nodejs=24
  - shellcheck=0.11
  - actionlint=1.7
  - ruff=0.16
  - mypy
  - python=3.12
  - pytest=9
  - pytest-xdist=3
  - numpy=2
  - ml_dtypes=0.5
  - safetensors=0.8
  - huggingface_hub
  - openblas=0.3.34
  - pip
  - pip:
      - nanobind==3.1.0
      - nanobind-backend==1.0.0
