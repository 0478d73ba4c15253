# What tests and lints Hearth. It is apart from environment.yml so that `make run` need not fetch it.
name: hearth-check
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.12.*
  - pip
  - pytest
  - pytest-xdist
  - psutil
  - openai
  - anthropic
  - prometheus_client
  - jsonschema
  - jinja2
  - matplotlib-base
  - numpy
  - pillow
  - pytorch-cpu
  - transformers >=5.7
  - clang 22.*
  - clang-format 22.*
  - clang-tools 22.*
  - ruff
  - mypy
  - nodejs >=22
  - biome 2.*
  - typescript
  - actionlint
  - shellcheck
  - pip:
      - playwright
