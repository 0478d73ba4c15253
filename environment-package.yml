# What builds the conda package, in `make package`.
name: hearth-package
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rattler-build
