hearth_test(cli SOURCES findings_test.cpp inert_text_test.cpp USES hearth_cli)
