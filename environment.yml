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
  - llama.cpp >=9222
  - libhwy >=1.4
  - cpp-httplib >=0.43
  - prometheus-cpp
  - cpp-expected
  - nlohmann_json
  - xxhash
  - cli11
  - spdlog >=1.17
  - fmt
  - indicators
  - libcurl
  - libedit
  - openssl
  - zstd
  - gtest
  - rapidcheck
