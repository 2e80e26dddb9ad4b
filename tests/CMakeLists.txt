find_package(GTest REQUIRED)
# Failures name files from the top folder, which also lets checkouts share a compiler cache.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=>)

add_library(hocket_test_support STATIC support/hosts.cpp support/processes.cpp)
target_include_directories(hocket_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(hocket_test_support PUBLIC hocket_internals GTest::gmock GTest::gtest)
if(HOCKET_SANITIZE)
  target_compile_definitions(hocket_test_support PUBLIC HOCKET_IS_SANITIZED)
endif()

set(HOCKET_TEST_VENV "" CACHE PATH "An environment with pytest, torch and this build's package")

# What `scripts/test` builds. It leaves out the tests with the label "long".
add_custom_target(core)

# hocket_add_test(<name> SOURCES <file>... [LIBRARIES <target>...] [LONG] [SHARDS <count>]
#                 [FILTER <pattern>] [RUNNER <program>])
# makes the GoogleTest program <name>_test. Tests that mostly sleep can run as shards, all at once.
function(hocket_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "LONG" "SHARDS;FILTER;RUNNER" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${test_SOURCES})
  target_link_libraries(${name}_test PRIVATE hocket_test_support GTest::gtest_main ${test_LIBRARIES})
  # Tests spend longer compiling than running.
  target_compile_options(${name}_test PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  set(command $<TARGET_FILE:${name}_test> --gtest_brief=1)
  if(test_FILTER)
    list(APPEND command --gtest_filter=${test_FILTER})
  endif()
  if(test_SHARDS)
    list(PREPEND command ${PROJECT_SOURCE_DIR}/tests/support/side-by-side ${test_SHARDS})
  endif()
  add_test(NAME ${name} COMMAND ${test_RUNNER} ${command})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
  if(test_LONG)
    set_tests_properties(${name} PROPERTIES LABELS long)
  else()
    add_dependencies(core ${name}_test)
  endif()
endfunction()

# hocket_add_python_test(<name> [LONG] [ALONE] [ARGUMENTS <for pytest>...] [NEEDS <target>...])
# runs pytest in the present folder. It needs those of the targets that this build has.
function(hocket_add_python_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "LONG;ALONE" "" "ARGUMENTS;NEEDS")
  if(NOT HOCKET_TEST_VENV)
    return()
  endif()
  add_test(NAME ${name} COMMAND ${HOCKET_TEST_VENV}/bin/pytest -q ${test_ARGUMENTS}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  # They take the longest, so they start first.
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 COST 1000 RUN_SERIAL ${test_ALONE}
                       ENVIRONMENT HOCKET_TEST_BUILD=${PROJECT_BINARY_DIR}
                       ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${HOCKET_TEST_VENV}/bin)
  add_custom_target(${name}_needs ALL)
  foreach(target IN LISTS test_NEEDS)
    if(TARGET ${target})
      add_dependencies(${name}_needs ${target})
    endif()
  endforeach()
  if(test_LONG)
    set_tests_properties(${name} PROPERTIES LABELS long)
  else()
    add_dependencies(core ${name}_needs)
  endif()
endfunction()

# Runs the TCP tests of a suite again, as <name>_striped_and_encrypted.
function(hocket_add_striped_and_encrypted_test name shards)
  add_test(NAME ${name}_striped_and_encrypted
           COMMAND ${PROJECT_SOURCE_DIR}/tests/support/side-by-side ${shards}
                   $<TARGET_FILE:${name}_test> --gtest_brief=1 --gtest_filter=*/tcp-Huge.*)
  set_tests_properties(${name}_striped_and_encrypted PROPERTIES
                       ENVIRONMENT HOCKET_TEST_STRIPED_AND_ENCRYPTED=1 LABELS long TIMEOUT 900)
endfunction()

# libfabric 1.17's tcp provider is given only copies. Its successor is called net there.
set(fabric_providers tcp)
pkg_check_modules(has_net_provider QUIET libfabric=1.17.0)
if(has_net_provider_FOUND)
  list(APPEND fabric_providers net)
endif()

# Runs the tests of a suite on libfabric, a host for each rank, as <name>_on_fabric_<provider>.
function(hocket_add_fabric_test name shards)
  if(NOT HOCKET_HAS_RDMA)
    return()
  endif()
  foreach(provider IN LISTS fabric_providers)
    add_test(NAME ${name}_on_fabric_${provider}
             COMMAND ${PROJECT_SOURCE_DIR}/tests/support/side-by-side ${shards}
                     $<TARGET_FILE:${name}_test> --gtest_brief=1 --gtest_filter=*/rdma-Huge.*)
    set_tests_properties(${name}_on_fabric_${provider} PROPERTIES LABELS long TIMEOUT 900
      RUN_SERIAL ON ENVIRONMENT "HOCKET_TEST_CHANNELS=rdma;HOCKET_TEST_APART=1;FI_PROVIDER=${provider}")
  endforeach()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
