find_package(CURL 7.85 REQUIRED)

hearth_module(io
  SOURCES curl.cpp file.cpp file_system.cpp json.cpp paths.cpp
  USES hearth_base CURL::libcurl nlohmann_json::nlohmann_json)
