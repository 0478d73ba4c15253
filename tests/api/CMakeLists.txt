hearth_test(api SOURCES access_test.cpp people_test.cpp reading_test.cpp USES hearth_api)
