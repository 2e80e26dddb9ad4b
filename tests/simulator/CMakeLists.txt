hocket_add_test(simulator SOURCES plans.cpp ports.cpp simulation.cpp)
target_compile_options(simulator_test PRIVATE -O1)
