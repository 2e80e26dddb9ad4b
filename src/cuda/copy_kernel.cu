#include <algorithm>

#include "cuda/copy_kernel.hpp"

namespace hocket::detail {

namespace {

constexpr std::size_t threads_per_block = 256;
constexpr std::size_t most_blocks = 65536;

template <class Word>
__device__ void move_word(char* to, const char* from) {
  *reinterpret_cast<Word*>(to) = *reinterpret_cast<const Word*>(from);
}

// Neighbouring threads write neighbouring words, so the stores coalesce. All take the same branch.
__global__ void copy_words(char* to, const char* from, const WordCopy copy) {
  const std::size_t step = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t word = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
       word < copy.word_count; word += step) {
    const WordOffsets offsets = copy.locate(word);
    switch (copy.word_bytes) {
      case 16:
        move_word<uint4>(to + offsets.to, from + offsets.from);
        break;
      case 8:
        move_word<std::uint64_t>(to + offsets.to, from + offsets.from);
        break;
      case 4:
        move_word<std::uint32_t>(to + offsets.to, from + offsets.from);
        break;
      case 2:
        move_word<std::uint16_t>(to + offsets.to, from + offsets.from);
        break;
      default:
        move_word<char>(to + offsets.to, from + offsets.from);
    }
  }
}

}  // namespace

cudaError_t launch_copy_kernel(void* to, const void* from, const WordCopy& copy,
                               cudaStream_t stream) {
  const std::size_t blocks = std::min(most_blocks, (copy.word_count - 1) / threads_per_block + 1);
  // Unlike <<<>>>, this call reports its own error and not one left by earlier code.
  void* arguments[] = {&to, &from, const_cast<WordCopy*>(&copy)};
  return cudaLaunchKernel(copy_words, dim3(static_cast<unsigned>(blocks)), dim3(threads_per_block),
                          arguments, 0, stream);
}

cudaError_t load_copy_kernel() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, copy_words);
}

}  // namespace hocket::detail
