hocket_add_test(transports SOURCES encryption_test.cpp event_loop_test.cpp matching_test.cpp
                        own_user_test.cpp pacing_test.cpp shm_link_test.cpp
                        striping_test.cpp transport_test.cpp yield_judge_test.cpp
                LIBRARIES hocket_test_jobs
                SHARDS 2)
hocket_add_fabric_test(transports 1)
