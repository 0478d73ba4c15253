hearth_module(store
  SOURCES file_format.cpp file_hash.cpp sealed_file_system.cpp sealing.cpp store.cpp store_changes.cpp
  USES hearth_base hearth_io)
