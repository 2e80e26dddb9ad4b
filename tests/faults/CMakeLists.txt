find_package(nlohmann_json REQUIRED)

hocket_add_test(faults
  SOURCES abort.cpp blame.cpp closing.cpp deaths.cpp drill.cpp growing.cpp isolation.cpp
          lost_hosts.cpp mismatches.cpp newcomers.cpp resources.cpp shrink.cpp stalls.cpp
          surroundings.cpp suspension.cpp trace.cpp
  LIBRARIES hocket_test_jobs nlohmann_json::nlohmann_json
  SHARDS 32)
hocket_add_striped_and_encrypted_test(faults 16)
hocket_add_fabric_test(faults 12)
if(HOCKET_SANITIZE) # Its 32 slowed jobs have deadlines to meet.
  set_tests_properties(faults PROPERTIES RUN_SERIAL ON)
endif()
