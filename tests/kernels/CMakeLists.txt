# scripts/test-arm builds the reductions' tests without CMake.
hocket_add_test(kernels SOURCES copy_test.cpp reduce_test.cpp reference.cpp)
# The reference computes millions of values, and must round each operation on its own.
set_source_files_properties(reference.cpp PROPERTIES COMPILE_OPTIONS "-O1;-ffp-contract=off"
                                                     SKIP_UNITY_BUILD_INCLUSION ON)
