add_library(hocket_commands STATIC
  bench.cpp bench_call.cpp bench_pattern.cpp cores.cpp doctor.cpp doctor_warnings.cpp
  front_desk.cpp job_environment.cpp leftovers.cpp mpi_library.cpp run_job.cpp rank_processes.cpp
  recovery.cpp relay.cpp stopwatch.cpp supervisor.cpp
  status/doors.cpp status/picture.cpp status/status.cpp status/stragglers.cpp status/survey.cpp)
# Optimising the JSON library would take far longer to compile and gain nothing.
set_source_files_properties(status/status.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(hocket_commands PUBLIC hocket_internals PRIVATE hocket_json)
include(GNUInstallDirs)
target_compile_definitions(hocket_commands PRIVATE HOCKET_LIBDIR="${CMAKE_INSTALL_LIBDIR}")

add_executable(hocket_cli main.cpp)
set_target_properties(hocket_cli PROPERTIES OUTPUT_NAME hocket)
target_link_libraries(hocket_cli PRIVATE hocket_commands hocket_cli11)
target_compile_definitions(hocket_cli PRIVATE HOCKET_VERSION="${PROJECT_VERSION}")
# Optimising CLI11 would take far longer to compile and gain nothing.
target_compile_options(hocket_cli PRIVATE -O0)
if(TARGET hocket_mpi)
  add_dependencies(hocket_cli hocket_mpi)
endif()
