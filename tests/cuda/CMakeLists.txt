# The `Cuda` cases use a real GPU where there is one, and the double otherwise.
hocket_add_test(cuda SOURCES cuda_test.cpp double_test.cpp LIBRARIES hocket_doubles)
target_include_directories(cuda_test SYSTEM PRIVATE ${HOCKET_DLPACK_INCLUDE_DIR})
