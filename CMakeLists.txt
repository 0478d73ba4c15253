cmake_minimum_required(VERSION 3.25)
project(hearth VERSION 0.3.0 LANGUAGES C CXX)

option(HEARTH_BUILD_TESTS "Build the tests and the cache benchmarks" ON)
option(HEARTH_UNTESTED_LIBLLAMA "Allow a version of libllama that Hearth's suite has not passed on" OFF)
# Most of a file's compile time goes on the headers and templates that its neighbours use too. So a module's files are
# compiled together, and their private names must differ. `make lint` checks that each file also compiles alone.
option(CMAKE_UNITY_BUILD "Compile several files at once" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# libllama is seldom in a folder that the loader searches by itself.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(llama REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GNUInstallDirs)
include(packaging/cmake/header_only.cmake)

# A build calls itself 0.0.BUILD, or 0.0.1 outside its git history. Other versions keep state in other ways, and can abort.
if(NOT HEARTH_UNTESTED_LIBLLAMA AND NOT LLAMA_VERSION MATCHES "^(0\\.0\\.(1|9222)|0\\.7\\.0|1\\.0\\.0)(-dev)?$")
  message(FATAL_ERROR "Hearth is tested with libllama's build 9222 and versions 0.7.0 and 1.0.0, and this is ${LLAMA_VERSION}. "
                      "To try it, add -DHEARTH_UNTESTED_LIBLLAMA=ON, and run `make test` and `hearth doctor`.")
endif()

# One static library for the calling folder. USES names everything that its files may include.
function(hearth_module name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_library(hearth_${name} STATIC ${ARG_SOURCES})
  target_include_directories(hearth_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(hearth_${name} PUBLIC ${ARG_USES})
  # The fuzzers follow branches, of which the kernels have too many and none that depends on input.
  if(HEARTH_SANITIZE STREQUAL "address" AND NOT name STREQUAL "kernels")
    target_compile_options(hearth_${name} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
  # These spend their time waiting for the others, and take a third longer to compile with -O2.
  if(CMAKE_BUILD_TYPE STREQUAL "Release" AND name MATCHES "^(api|cli|explain|service)$")
    target_compile_options(hearth_${name} PRIVATE -O1)
  endif()
  # A sanitized build is unoptimised, so that it compiles quickly and hides nothing, but for its inner loops.
  if(HEARTH_SANITIZE AND name MATCHES "^(base|kernels|engine)$")
    target_compile_options(hearth_${name} PRIVATE -O2)
  endif()
endfunction()

add_subdirectory(src/base)
add_subdirectory(src/io)
add_subdirectory(src/jinja)
add_subdirectory(src/media)
add_subdirectory(src/kernels)
add_subdirectory(src/models)
add_subdirectory(src/engine)
add_subdirectory(src/store)
add_subdirectory(src/cache)
add_subdirectory(src/shared)
add_subdirectory(src/chat)
add_subdirectory(src/explain)
add_subdirectory(src/scheduler)
add_subdirectory(src/service)
add_subdirectory(src/api)
add_subdirectory(src/cli)

# cpp-httplib calls this, and does not say that glibc before 2.34 keeps it in a library of its own.
include(CheckLibraryExists)
check_library_exists(anl getaddrinfo_a "" HEARTH_HAS_LIBANL)
if(HEARTH_HAS_LIBANL)
  target_link_libraries(hearth_api PUBLIC anl)
endif()

# A ggml whose backends are plug-ins installs them here, but by default looks for them beside the running program.
if(NOT GGML_BACKEND_DIR)
  cmake_path(SET GGML_BACKEND_DIR NORMALIZE "${GGML_INCLUDE_DIR}/../bin")
endif()
set_property(SOURCE src/engine/runtime.cpp TARGET_DIRECTORY hearth_engine
             APPEND PROPERTY COMPILE_DEFINITIONS HEARTH_BACKEND_DIR="${GGML_BACKEND_DIR}")

install(TARGETS hearth)
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY packaging/haproxy packaging/launchd packaging/systemd DESTINATION ${CMAKE_INSTALL_DATADIR}/hearth)

if(HEARTH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
