# What the suites that run whole jobs have in common. Optimised, unlike them: it handles the data.
add_library(hocket_test_jobs STATIC EXCLUDE_FROM_ALL checker.cpp guarded.cpp job.cpp values.cpp)
target_link_libraries(hocket_test_jobs PUBLIC hocket_doubles)
target_compile_options(hocket_test_jobs PRIVATE -ffp-contract=off)
target_compile_definitions(hocket_test_jobs PRIVATE
  HOCKET_BUILT_CHANNELS="shm,tcp$<$<TARGET_EXISTS:hocket_gloo>:,gloo>")
