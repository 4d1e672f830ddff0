# What the wheel's build adds. With this older compiler and glibc, it runs on older systems too.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=12
  - sysroot_linux-64=2.28
  - python=3.12
  - pip
  - auditwheel=6
  - patchelf
