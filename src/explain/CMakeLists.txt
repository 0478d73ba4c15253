hearth_module(explain
  SOURCES advice.cpp comparison.cpp divergence.cpp miss_explainer.cpp preamble_changes.cpp
    request_log.cpp stats.cpp status_board.cpp
  USES hearth_base hearth_cache hearth_chat hearth_engine hearth_shared hearth_store)
