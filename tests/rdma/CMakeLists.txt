if(NOT HOCKET_HAS_RDMA OR NOT TARGET hocket_test_shell)
  return()
endif()

hocket_add_test(rdma SOURCES adapters.cpp breaks.cpp buffers.cpp loading.cpp
                LIBRARIES hocket_test_jobs hocket_test_shell
                SHARDS 3)
add_dependencies(rdma_test hocket_cli)
