hocket_add_test(rendezvous SHARDS 4 SOURCES
  clashes_test.cpp defaults_test.cpp fixtures.cpp handshake_test.cpp meeting_test.cpp
  networks_test.cpp user_key_test.cpp
  ports_test.cpp processors_test.cpp settings_test.cpp strangers_test.cpp methods_test.cpp)
set_target_properties(rendezvous_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
