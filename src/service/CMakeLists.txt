hearth_module(service
  SOURCES conversations.cpp engine_setup.cpp fleet.cpp fleet_conversations.cpp fleet_reports.cpp image_check.cpp job_factory.cpp
          memory_plan.cpp model_card.cpp model_names.cpp preflight.cpp replication.cpp rewarmer.cpp service.cpp split.cpp startup.cpp
          storage.cpp tenancy.cpp trace_folder.cpp transcripts.cpp
  USES hearth_base hearth_cache hearth_chat hearth_engine hearth_explain hearth_io hearth_scheduler hearth_shared hearth_store)
