pkg_check_modules(tests_mpich QUIET IMPORTED_TARGET mpich)
if(NOT TARGET hocket_mpi OR NOT tests_mpich_FOUND)
  return()
endif()

# These are MPICH's programs, which meet hocket only when they run.
foreach(name IN ITEMS scenes drawn)
  add_executable(mpi_${name} ${name}.cpp)
  target_link_libraries(mpi_${name} PRIVATE PkgConfig::tests_mpich Threads::Threads)
  # The same with the library inside, where sanitizers see it.
  add_executable(mpi_${name}_whole ${name}.cpp)
  target_link_libraries(mpi_${name}_whole PRIVATE hocket_mpi_objects Threads::Threads)
  target_include_directories(mpi_${name}_whole SYSTEM PRIVATE ${HOCKET_MPICH_INCLUDE_DIR})
  foreach(program IN ITEMS mpi_${name} mpi_${name}_whole)
    target_compile_definitions(${program} PRIVATE MPICH_SKIP_MPICXX)
    target_compile_options(${program} PRIVATE -O0)
  endforeach()
  add_dependencies(mpi_${name}_whole hocket_cli)
  add_dependencies(core mpi_${name}_whole)
  add_test(NAME mpi_${name} COMMAND hocket_cli run -n 3 $<TARGET_FILE:mpi_${name}_whole>)
  set_tests_properties(mpi_${name} PROPERTIES TIMEOUT 300 ENVIRONMENT HOCKET_TIMEOUT=60)
endforeach()

hocket_add_python_test(mpi LONG NEEDS hocket_cli mpi_scenes mpi_drawn)
