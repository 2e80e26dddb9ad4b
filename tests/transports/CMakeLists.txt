hocket_add_test(transports SOURCES event_loop_test.cpp matching_test.cpp shm_link_test.cpp
                        transport_test.cpp yield_judge_test.cpp
                LIBRARIES hocket_test_jobs)
