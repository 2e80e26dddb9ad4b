if(NOT HOCKET_HAS_RDMA OR NOT TARGET hocket_test_shell)
  return()
endif()

hocket_add_test(rdma SOURCES adapters.cpp breaks.cpp buffers.cpp loading.cpp
                LIBRARIES hocket_test_jobs hocket_test_shell
                SHARDS 3)
add_dependencies(rdma_test hocket_cli)
list(GET fabric_providers -1 provider_that_reads)
set_tests_properties(rdma PROPERTIES ENVIRONMENT
  "FI_PROVIDER=${provider_that_reads};LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.txt:print_suppressions=0")
add_test(NAME rdma_on_fabric_tcp COMMAND rdma_test --gtest_brief=1 --gtest_filter=*Fail*:*Reset*)
set_tests_properties(rdma_on_fabric_tcp PROPERTIES LABELS long TIMEOUT 900)
