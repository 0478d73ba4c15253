hearth_test(chat SOURCES grammar_test.cpp neighbours_test.cpp parser_test.cpp prompter_test.cpp text_change_test.cpp
            withdrawn_tools_test.cpp USES hearth_chat hearth_models rapidcheck)

add_executable(render_tool render_tool.cpp)
target_link_libraries(render_tool PRIVATE hearth_api)
target_compile_options(render_tool PRIVATE -O0)
