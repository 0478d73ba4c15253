hearth_module(store
  SOURCES file_format.cpp file_hash.cpp posix_file_system.cpp store.cpp store_changes.cpp
  USES hearth_base)
