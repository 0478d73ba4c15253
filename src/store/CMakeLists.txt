hearth_module(store
  SOURCES file_format.cpp file_hash.cpp store.cpp store_changes.cpp
  USES hearth_base hearth_io)
