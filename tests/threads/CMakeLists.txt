hocket_add_test(threads SOURCES crew.cpp threads.cpp LIBRARIES hocket_test_jobs)
