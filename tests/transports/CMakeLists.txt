hocket_add_test(transports SOURCES shm_link_test.cpp transport_test.cpp
                LIBRARIES hocket_test_jobs)
