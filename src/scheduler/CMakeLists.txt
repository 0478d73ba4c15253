hearth_module(scheduler
  SOURCES checkpointer.cpp claims.cpp cost_model.cpp draft_tuner.cpp drafter.cpp drafts.cpp flusher.cpp generation.cpp inbox.cpp infill_states.cpp job.cpp
          model_runner.cpp past_replies.cpp schedule.cpp scheduler.cpp scheduler_loop.cpp sharing.cpp slot_pool.cpp stream.cpp
  USES hearth_base hearth_cache hearth_chat hearth_engine hearth_explain hearth_shared hearth_store)
