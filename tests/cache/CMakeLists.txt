hearth_test(cache SOURCES budget_test.cpp fault_test.cpp removal_test.cpp tree_test.cpp USES hearth_cache rapidcheck)
