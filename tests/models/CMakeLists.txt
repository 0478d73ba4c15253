hearth_test(models SOURCES models_test.cpp USES hearth_models)

add_executable(model_tool model_tool.cpp)
target_link_libraries(model_tool PRIVATE hearth_engine hearth_models llama)
target_compile_options(model_tool PRIVATE -O0)
