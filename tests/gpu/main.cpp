// Unless told otherwise, these tests use CUDA tensors and the doubles, on every channel.

#include <gtest/gtest.h>

#include <cstdlib>

int main(int count, char** arguments) {
  setenv("HOCKET_TEST_DEVICE", "cuda", 0);
  setenv("HOCKET_TEST_DOUBLES", "1", 0);
  setenv("HOCKET_TEST_CHANNELS", HOCKET_GPU_CHANNELS, 0);
  testing::InitGoogleTest(&count, arguments);
  return RUN_ALL_TESTS();
}
