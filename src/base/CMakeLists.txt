find_package(fmt REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(spdlog REQUIRED)
pkg_check_modules(uv REQUIRED IMPORTED_TARGET GLOBAL libuv)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET GLOBAL libxxhash)

hearth_module(base
  SOURCES base64.cpp bytes.cpp hash.cpp log.cpp people.cpp platform.cpp text.cpp unicode.cpp units.cpp
  USES OpenSSL::Crypto fmt::fmt spdlog::spdlog tl::expected PkgConfig::utf8proc PkgConfig::uv PkgConfig::xxhash
       Threads::Threads)
