# For rattler-build, which `make package` runs. The host requirements follow environment.yml, and the version follows CMakeLists.txt.
package:
  name: hearth
  version: 0.3.0

source:
  - path: ../..
  # marked and the crates, where CMake and Cargo look for them.
  - path: ../../build-package-sources
    target_directory: build
    use_gitignore: false
  # As in packaging/cmake/header_only.cmake.
  - if: osx
    then:
      url: https://raw.githubusercontent.com/yhirose/cpp-httplib/d412e98c62ebd1df432a595b1a015e56dab05022/httplib.h
      sha256: 659313d571e952d63ad57a406868df7321fe0668593c43fc601427391a82bd78
      target_directory: build/headers/httplib

build:
  number: 0
  skip: win
  script:
    - mkdir .cargo && cp packaging/conda/cargo.toml .cargo/config.toml
    - cmake -S . -B build -G Ninja ${CMAKE_ARGS} -DCMAKE_INSTALL_PREFIX="${PREFIX}" -DHEARTH_BUILD_TESTS=OFF
    - cmake --build build -j "${CPU_COUNT}"
    - cmake --install build

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake >=3.25
    - ninja
    - pkg-config
    - rust >=1.92
  host:
    - llama.cpp ==9222
    - libhwy >=1.4
    - if: linux
      then: cpp-httplib >=0.43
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
    - libedit
    - libcurl >=7.87
    - expat
    - openssl
    - zstd
    - zlib
  run:
    # libllama's structs change from one build to the next.
    - ${{ pin_compatible("llama.cpp", lower_bound="x.x.x", upper_bound="x.x.x") }}

tests:
  - script:
      - hearth --version | grep -F "${PKG_VERSION}"
      - hearth serve --help
      - test -s "${PREFIX}/share/man/man1/hearth.1"

about:
  summary: An LLM server that never makes a conversation start over
  license: MIT
  license_file: LICENSE
