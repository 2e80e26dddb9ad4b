find_path(HOCKET_CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)

add_executable(hocket_cli
  cores.cpp job_environment.cpp launch.cpp main.cpp rank_processes.cpp relay.cpp)
set_target_properties(hocket_cli PROPERTIES OUTPUT_NAME hocket)
target_include_directories(hocket_cli SYSTEM PRIVATE ${HOCKET_CLI11_INCLUDE_DIR})
target_link_libraries(hocket_cli PRIVATE hocket_internals)
target_compile_definitions(hocket_cli PRIVATE HOCKET_VERSION="${PROJECT_VERSION}")
# Optimising CLI11 would triple its compile time and gain nothing.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)
