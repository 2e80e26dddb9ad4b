find_package(nlohmann_json REQUIRED)

hocket_add_test(faults
  SOURCES abort.cpp closing.cpp deaths.cpp drill.cpp mismatches.cpp shrink.cpp stalls.cpp
          surroundings.cpp trace.cpp
  LIBRARIES hocket_test_jobs nlohmann_json::nlohmann_json
  SHARDS 32)
