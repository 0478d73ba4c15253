hearth_test(cli SOURCES findings_test.cpp inert_text_test.cpp report_test.cpp USES hearth_cli)

add_executable(fit_tool fit_tool.cpp)
target_link_libraries(fit_tool PRIVATE hearth_cli)
target_compile_options(fit_tool PRIVATE -O0)
