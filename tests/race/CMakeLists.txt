if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT HOCKET_SANITIZE)
  hocket_add_python_test(race LONG ALONE)
endif()
