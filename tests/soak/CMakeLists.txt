# A few rounds. scripts/soak runs as many as you ask for.
hocket_add_test(soak LONG SOURCES soak.cpp LIBRARIES hocket_test_jobs SHARDS 4)
