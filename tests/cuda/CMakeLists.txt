# The `Cuda` cases use a real GPU where there is one, and the double otherwise.
hocket_add_test(cuda SOURCES cuda_test.cpp double_test.cpp LIBRARIES hocket_doubles)
target_link_libraries(cuda_test PRIVATE hocket_dlpack)
