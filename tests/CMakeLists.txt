find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# One GoogleTest program for the calling folder.
function(hearth_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${ARG_USES} GTest::gmock_main)
  # Test bodies are slow to optimise and gain nothing from it.
  target_compile_options(${name}_test PRIVATE -O0)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 1200)
endfunction()

add_executable(hearth_scripted ${PROJECT_SOURCE_DIR}/src/cli/main.cpp support/scripted_sampler.cpp)
target_link_libraries(hearth_scripted PRIVATE hearth_cli)

add_subdirectory(base)
add_subdirectory(kernels)
add_subdirectory(models)
add_subdirectory(engine)
add_subdirectory(store)
add_subdirectory(cache)
add_subdirectory(chat)
add_subdirectory(scheduler)
add_subdirectory(cli)
add_subdirectory(api)
add_subdirectory(fuzz)
