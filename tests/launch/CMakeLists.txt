hocket_add_python_test(launch LONG NEEDS hocket_cli hocket_train)

# The programs that the tests start.
function(add_launch_program name source)
  add_executable(launch_${name} ${source})
  target_link_libraries(launch_${name} PRIVATE hocket::hocket ${ARGN})
  target_compile_options(launch_${name} PRIVATE -O0)
  target_compile_definitions(launch_${name} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endfunction()

add_launch_program(probe probe.cpp)

pkg_check_modules(launch_open_mpi QUIET IMPORTED_TARGET ompi-c)
pkg_check_modules(launch_mpich QUIET IMPORTED_TARGET mpich)
foreach(mpi IN ITEMS open_mpi mpich)
  if(launch_${mpi}_FOUND)
    add_launch_program(with_${mpi} with_mpi.cpp PkgConfig::launch_${mpi})
  endif()
endforeach()
