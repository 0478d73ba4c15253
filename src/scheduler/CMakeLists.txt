hearth_module(scheduler
  SOURCES advice.cpp board.cpp drafts.cpp inspector.cpp job.cpp keeper.cpp memory_plan.cpp pace.cpp scheduler.cpp
          seating.cpp service.cpp startup.cpp stepper.cpp stream.cpp
  USES hearth_base hearth_cache hearth_chat hearth_engine hearth_store)
