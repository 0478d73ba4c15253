# What runs the real coding agents in `make test-clients`. The Makefile adds the agents themselves, from npm and PyPI.
name: hearth-clients
channels:
  - conda-forge
  - nodefaults
dependencies:
  - nodejs 24.*
  - python 3.13.*
  - pip
  - tmux
  - git
  - ripgrep
