hearth_module(cache
  SOURCES buffer_pool.cpp cache.cpp group_cache.cpp holdings.cpp index.cpp loading.cpp placement.cpp removal.cpp restore.cpp
    saving.cpp sweep.cpp tiers.cpp transfer.cpp tree.cpp value.cpp
  USES hearth_base hearth_store)
