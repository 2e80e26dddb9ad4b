include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS hocket EXPORT hocket_targets
        LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET hocket_cli)
  install(TARGETS hocket_cli RUNTIME COMPONENT program)
endif()
if(TARGET hocket_mpi)
  install(TARGETS hocket_mpi hocket_mpich
          LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/hocket-mpi COMPONENT program)
endif()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/hocket TYPE INCLUDE COMPONENT development)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hocket)
install(EXPORT hocket_targets NAMESPACE hocket:: FILE hocket-targets.cmake
        DESTINATION ${package_folder} COMPONENT development)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/hocket-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/hocket-config.cmake
              ${PROJECT_BINARY_DIR}/hocket-config-version.cmake
        DESTINATION ${package_folder} COMPONENT development)
