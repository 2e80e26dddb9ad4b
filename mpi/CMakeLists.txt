# MPICH's binary interface, on the public C++ API alone.
include(entries.cmake)

set(sources attributes.cpp collectives.cpp comms.cpp datatypes.cpp environment.cpp errors.cpp
            groups.cpp info.cpp messages.cpp ops.cpp orphans.cpp packing.cpp predefined.cpp
            reductions.cpp requests.cpp topologies.cpp work.cpp)
hocket_write_mpi_entries(${sources})

add_library(hocket_mpi_objects OBJECT ${sources})
target_include_directories(hocket_mpi_objects SYSTEM PRIVATE
                           ${HOCKET_MPICH_INCLUDE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(hocket_mpi_objects PRIVATE
                           MPICH_SKIP_MPICXX HOCKET_VERSION="${PROJECT_VERSION}")
target_link_libraries(hocket_mpi_objects PUBLIC hocket hocket_fmt)

# Debian calls MPICH's library libmpich, and a wheel cannot hold links. So there are two files with
# one soname, in a folder of their own where no loader looks unless it is asked to.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
foreach(name mpi mpich)
  add_library(hocket_${name} SHARED)
  target_link_libraries(hocket_${name} PRIVATE hocket_mpi_objects)
  set_target_properties(hocket_${name} PROPERTIES
    OUTPUT_NAME ${name} SUFFIX .so.12 NO_SONAME ON INSTALL_RPATH "$ORIGIN/.." LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/hocket-mpi)
  # It is loaded first, and a RUNPATH would hide the libstdc++ that the program's own RPATH names.
  target_link_options(hocket_${name} PRIVATE LINKER:-soname,libmpi.so.12 LINKER:-z,nodelete
                      LINKER:--version-script=${exports} LINKER:--disable-new-dtags)
endforeach()
add_dependencies(hocket_mpi hocket_mpich)
