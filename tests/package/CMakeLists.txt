# An outside project is not built with the sanitizers, so it could not load such a library.
if(HOCKET_SANITIZE OR CMAKE_CROSSCOMPILING OR NOT HOCKET_INSTALL OR NOT HOCKET_BUILD_CLI)
  return()
endif()

add_custom_target(package_needs ALL DEPENDS hocket hocket_cli)

add_test(NAME package_released_examples
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/released-examples ${PROJECT_SOURCE_DIR}
                 ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_BINARY_DIR}/released)
set_tests_properties(package_released_examples PROPERTIES LABELS long TIMEOUT 900
  SKIP_RETURN_CODE 77 ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER}")

foreach(way IN ITEMS find_package fetch_content)
  add_test(NAME package_${way}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${way} ${PROJECT_SOURCE_DIR}
                   ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_BINARY_DIR}/${way})
  set_tests_properties(package_${way} PROPERTIES LABELS long TIMEOUT 900 ENVIRONMENT
    "CXX=${CMAKE_CXX_COMPILER};CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}")
endforeach()
