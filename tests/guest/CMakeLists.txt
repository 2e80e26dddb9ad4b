if(NOT TARGET hocket_test_shell OR HOCKET_SANITIZE OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

hocket_add_test(guest LONG RUNNER ${PROJECT_SOURCE_DIR}/scripts/guest
  SOURCES numa.cpp quotas.cpp
  LIBRARIES hocket_test_jobs hocket_test_shell)
add_dependencies(guest_test hocket_cli)
