foreach(name cache_bench restore_bench)
  add_executable(${name} ${name}.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE hearth_models hearth_scheduler)
endforeach()

add_executable(kernel_bench kernel_bench.cpp roofline.cpp)
target_include_directories(kernel_bench PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(kernel_bench PRIVATE kernel_graph)
