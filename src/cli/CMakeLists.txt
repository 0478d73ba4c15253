find_package(CLI11 REQUIRED)

hearth_module(cli
  SOURCES arguments.cpp bench.cpp cache.cpp launch.cpp launch_plans.cpp models.cpp pull.cpp serve.cpp
  USES hearth_api hearth_base hearth_cache hearth_chat hearth_engine hearth_models hearth_scheduler CLI11::CLI11)
target_compile_definitions(hearth_cli PRIVATE HEARTH_VERSION="${PROJECT_VERSION}")

add_executable(hearth main.cpp)
target_link_libraries(hearth PRIVATE hearth_cli)
