foreach(program floor origin websocket_client)
  add_executable(bench_${program} ${program}.cpp)
endforeach()

add_executable(bench_limiter limiter_bench.cpp)
target_link_libraries(bench_limiter PRIVATE penstock_config penstock_state)
