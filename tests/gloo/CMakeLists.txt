if(HOCKET_HAS_GLOO)
  hocket_add_test(gloo SOURCES gloo_test.cpp ../faults/drill.cpp LIBRARIES hocket_test_jobs
                  SHARDS 4)
endif()
