#pragma once

#include <atomic>
#include <cstdint>
#include <new>

#include "hocket/cuda.hpp"

namespace hocket::test {

/// Holds a stream up until `open()`, on the double or on a real GPU. Freeing GPU memory meanwhile
/// would wait for ever, so declare it after the tensors.
class Gate {
 public:
  explicit Gate(cuda::Stream stream);
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() {
    open();
    stream_.synchronize();
  }

  void open() { flag_->store(1); }

 private:
  cuda::Stream stream_;
  Tensor memory_ = cuda::pinned_empty({1}, DType::uint32);
  std::atomic<std::uint32_t>* flag_ = new (memory_.data_ptr()) std::atomic<std::uint32_t>(0);
};

}  // namespace hocket::test
