# What the wheel's build adds. With this older compiler, it needs no newer libstdc++ than Debian 12's.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=12
  - python=3.12
  - pip
  - auditwheel=6
  - patchelf
