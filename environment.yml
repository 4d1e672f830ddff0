# What `./dev run` needs: the compiler and the libraries of the native build.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=14.4
  - cmake=4.4
  - ninja
  - ccache
  - libhwy=1.4
  - zstd=1.5.7
  - fmt=12
  - fast_float=8
  - utfcpp=4
  - nlohmann_json=3.12
  - cli11=2.7
  - openssl=3
  - catch2=2.13.9
