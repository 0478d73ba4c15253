hearth_test(store SOURCES seal_test.cpp store_test.cpp USES hearth_store)
