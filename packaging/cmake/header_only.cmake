# Finds a header-only library, or else fetches its one header from a fixed commit and checks it against a fixed hash.

set(HEARTH_HEADER_SOURCE "https://raw.githubusercontent.com" CACHE STRING
    "Where missing headers are fetched from, as SOURCE/OWNER/REPOSITORY/COMMIT/PATH")

# PACKAGE and TARGET are the names in the library's own CMake files. HEADER is what the code includes, and FROM is
# OWNER/REPOSITORY/COMMIT/PATH.
function(hearth_header_only package)
  cmake_parse_arguments(ARG "" "TARGET;HEADER;FROM;SHA256" "" ${ARGN})
  find_package(${package} QUIET GLOBAL)
  if(TARGET ${ARG_TARGET})
    return()
  endif()

  set(folder ${CMAKE_BINARY_DIR}/headers/${package})
  set(header ${folder}/${ARG_HEADER})
  set(hash "")
  if(EXISTS ${header})
    file(SHA256 ${header} hash)
  endif()
  if(NOT hash STREQUAL ARG_SHA256)
    set(url ${HEARTH_HEADER_SOURCE}/${ARG_FROM})
    message(STATUS "${package} is not installed, so fetching ${url}")
    file(DOWNLOAD ${url} ${header}.part STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 60)
    list(POP_FRONT status code)
    if(code EQUAL 0)
      file(SHA256 ${header}.part hash)
      set(status "its SHA-256 is ${hash}, and not ${ARG_SHA256}")
    endif()
    if(NOT hash STREQUAL ARG_SHA256)
      file(REMOVE ${header}.part)
      message(FATAL_ERROR "Cannot fetch ${url}: ${status}. Install ${package}, or put that file at ${header}.")
    endif()
    file(RENAME ${header}.part ${header})
  endif()
  add_library(${ARG_TARGET} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${ARG_TARGET} INTERFACE ${folder})
endfunction()

# 0.43.2
hearth_header_only(httplib TARGET httplib::httplib HEADER httplib.h
  FROM yhirose/cpp-httplib/d412e98c62ebd1df432a595b1a015e56dab05022/httplib.h
  SHA256 659313d571e952d63ad57a406868df7321fe0668593c43fc601427391a82bd78)
# 1.3.1
hearth_header_only(tl-expected TARGET tl::expected HEADER tl/expected.hpp
  FROM TartanLlama/expected/1770e3559f2f6ea4a5fb4f577ad22aeb30fbd8e4/include/tl/expected.hpp
  SHA256 0788f7d544a2fdec1dd7a794e1e9863ad4cc6a8817982b6fd93fd98724b9fa19)
# 2.3. The whole library in one file stands in for the one header of it that Hearth includes.
hearth_header_only(indicators TARGET indicators::indicators HEADER indicators/progress_bar.hpp
  FROM p-ranav/indicators/26d39ad8fb438f5f50fb16427f554045d8431030/single_include/indicators/indicators.hpp
  SHA256 4dd20018c30dcb608a85635d7a1405b3cc2e6de31c6862df489b9baeff79d487)
