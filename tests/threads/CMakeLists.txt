hocket_add_test(threads SOURCES threads.cpp LIBRARIES hocket_test_jobs)
