hocket_add_test(transports SOURCES matching_test.cpp shm_link_test.cpp transport_test.cpp
                LIBRARIES hocket_test_jobs)
