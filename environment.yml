# What builds and runs Hearth, on Linux and on Apple Silicon.
name: hearth
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - cmake >=3.25
  - ninja
  - pkg-config
  # Builds minijinja, which renders chat templates, and hearth-media, which reads pictures and PDFs.
  - rust >=1.92
  # Only to fetch the page's Markdown parser.
  - nodejs >=22
  # The one that the suite has passed on. docs/design/building.md lists others.
  - llama.cpp ==9222
  - libhwy >=1.4
  - prometheus-cpp
  - cpp-expected
  - nlohmann_json
  - xxhash
  - libuv
  - libsodium >=1.0.19
  - libutf8proc
  - cli11
  - spdlog >=1.17
  - fmt
  - indicators
  - libcurl >=7.87
  - expat
  - libedit
  - openssl
  - zstd
  - zlib
  - gtest
  - rapidcheck
  # The Makefile leaves this out on a Mac, for which there may be no such package. CMake then fetches the header.
  - cpp-httplib >=0.43  # [linux]
