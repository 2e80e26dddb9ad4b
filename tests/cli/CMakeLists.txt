if(NOT HOCKET_BUILD_CLI OR NOT HOCKET_BUILD_EXAMPLES)
  return()
endif()

add_library(hocket_test_shell STATIC EXCLUDE_FROM_ALL shell.cpp)
target_link_libraries(hocket_test_shell PUBLIC hocket_test_support)
target_compile_options(hocket_test_shell PRIVATE -O0)
target_compile_definitions(hocket_test_shell PUBLIC
  PROGRAMS_FOLDER="$<TARGET_FILE_DIR:hocket_cli>" SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

hocket_add_test(cli
  SOURCES bench_test.cpp doctor_test.cpp restarts_test.cpp run_test.cpp setup_test.cpp
          status_test.cpp
  LIBRARIES hocket_commands hocket_json hocket_test_shell)
add_executable(scene scene.cpp)
target_link_libraries(scene PRIVATE hocket)
add_dependencies(cli_test scene hocket_cli hocket_hello race_flow_cap)
target_compile_definitions(cli_test PRIVATE HOCKET_FLOW_CAP="$<TARGET_FILE:race_flow_cap>")
