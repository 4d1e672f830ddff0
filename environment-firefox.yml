# The second browser of `./dev test --full`. Its package leaves out the libraries that it loads.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - firefox
  - geckodriver
  - alsa-lib
  - gtk3
  - nss
