find_path(HOCKET_CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)

add_library(hocket_commands STATIC
  bench.cpp bench_call.cpp bench_pattern.cpp cores.cpp doctor.cpp job_environment.cpp run_job.cpp
  rank_processes.cpp relay.cpp stopwatch.cpp)
target_link_libraries(hocket_commands PUBLIC hocket_internals)

add_executable(hocket_cli main.cpp)
set_target_properties(hocket_cli PROPERTIES OUTPUT_NAME hocket)
target_include_directories(hocket_cli SYSTEM PRIVATE ${HOCKET_CLI11_INCLUDE_DIR})
target_link_libraries(hocket_cli PRIVATE hocket_commands)
target_compile_definitions(hocket_cli PRIVATE HOCKET_VERSION="${PROJECT_VERSION}")
# Optimising CLI11 would take far longer to compile and gain nothing.
target_compile_options(hocket_cli PRIVATE -O0)
