# A few rounds. `scripts/soak --churn` runs as many as you ask for.
hocket_add_test(churn LONG SOURCES churn.cpp LIBRARIES hocket_test_jobs SHARDS 12)
