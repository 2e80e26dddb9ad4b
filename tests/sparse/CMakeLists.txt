hocket_add_test(sparse SOURCES sparse_test.cpp LIBRARIES hocket_test_jobs SHARDS 4)
