hocket_add_layer(rendezvous
  SOURCES addresses.cpp door.cpp interface_list.cpp invitation.cpp participant.cpp roster.cpp
          settings.cpp stream.cpp user_key.cpp variables.cpp
          launchers/detection.cpp launchers/init_method.cpp launchers/launchers.cpp
          launchers/reports.cpp
          methods/address_rendezvous.cpp methods/board_rendezvous.cpp methods/file_rendezvous.cpp
          methods/multicast.cpp methods/multicast_rendezvous.cpp
          methods/pmi.cpp methods/store_rendezvous.cpp methods/torchrun_store.cpp
  LIBRARIES ${CMAKE_DL_LIBS})

option(HOCKET_WITH_PMIX "Start under Open MPI and srun --mpi=pmix, if PMIx is found" ON)
if(HOCKET_WITH_PMIX AND PKG_CONFIG_FOUND)
  pkg_check_modules(pmix QUIET pmix)
endif()
if(HOCKET_WITH_PMIX AND pmix_FOUND)
  # Only its header: the library is loaded when a launcher needs it.
  target_sources(hocket_rendezvous PRIVATE methods/pmix.cpp)
  target_include_directories(hocket_rendezvous SYSTEM PRIVATE ${pmix_INCLUDE_DIRS})
  target_compile_definitions(hocket_rendezvous PRIVATE HOCKET_PMIX_FOLDER="${pmix_LIBDIR}")
else()
  target_sources(hocket_rendezvous PRIVATE methods/without_pmix.cpp)
endif()
