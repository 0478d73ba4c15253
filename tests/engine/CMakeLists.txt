hearth_test(engine SOURCES sampler_test.cpp state_test.cpp trial_test.cpp vocabulary_test.cpp
            USES hearth_engine hearth_models)
