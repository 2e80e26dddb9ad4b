hocket_add_layer(rendezvous
  SOURCES address_venue.cpp addresses.cpp board_venue.cpp file_venue.cpp guest.cpp init_method.cpp
          invitation.cpp launch.cpp launchers.cpp leader.cpp lobby.cpp multicast.cpp
          multicast_venue.cpp participant.cpp pmi.cpp rendezvous.cpp seating.cpp settings.cpp
          store_venue.cpp stream.cpp torchrun_store.cpp variables.cpp
  LIBRARIES ${CMAKE_DL_LIBS})

option(HOCKET_WITH_PMIX "Start under Open MPI and srun --mpi=pmix, if PMIx is found" ON)
if(HOCKET_WITH_PMIX)
  pkg_check_modules(pmix QUIET pmix)
endif()
if(HOCKET_WITH_PMIX AND pmix_FOUND)
  # Only its header: the library is loaded when a launcher needs it.
  target_sources(hocket_rendezvous PRIVATE pmix.cpp)
  target_include_directories(hocket_rendezvous SYSTEM PRIVATE ${pmix_INCLUDE_DIRS})
  target_compile_definitions(hocket_rendezvous PRIVATE HOCKET_PMIX_FOLDER="${pmix_LIBDIR}")
else()
  target_sources(hocket_rendezvous PRIVATE without_pmix.cpp)
endif()
