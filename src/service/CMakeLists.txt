hearth_module(service
  SOURCES engine_setup.cpp job_factory.cpp memory_plan.cpp service.cpp startup.cpp storage.cpp
  USES hearth_base hearth_cache hearth_chat hearth_engine hearth_explain hearth_scheduler hearth_shared hearth_store)
