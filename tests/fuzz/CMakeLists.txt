# Targets for libFuzzer. They are compiled but not linked, so that they stay in step with the code that they call.
function(hearth_fuzzer name)
  add_library(${name}_fuzz OBJECT ${name}_fuzz.cpp)
  target_include_directories(${name}_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_fuzz PRIVATE ${ARGN})
  target_compile_options(${name}_fuzz PRIVATE -O0)
endfunction()

hearth_fuzzer(cache_file hearth_cache hearth_chat)
hearth_fuzzer(reply hearth_chat)
hearth_fuzzer(request hearth_api)
hearth_fuzzer(safetensors hearth_models)
hearth_fuzzer(schema hearth_chat hearth_models)
