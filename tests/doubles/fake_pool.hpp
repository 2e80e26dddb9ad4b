#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <mutex>

namespace hocket::test {

/// The accounts of FakeCuda's stream-ordered memory. As in CUDA, what is freed can be reused until
/// a synchronisation, which gives back all that is above a threshold. Thread-safe.
class FakePool {
 public:
  void take(const void* memory, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    mappings_ += bytes > idle_ ? 1 : 0;
    idle_ -= std::min(idle_, bytes);
    taken_[memory] = bytes;
  }
  void give_back(const void* memory) {
    const std::scoped_lock lock(mutex_);
    idle_ += taken_[memory];
    taken_.erase(memory);
  }
  void set_threshold(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    threshold_ = bytes;
  }
  void trim() {
    const std::scoped_lock lock(mutex_);
    idle_ = std::min(idle_, threshold_);
  }

  [[nodiscard]] int mappings() const {
    const std::scoped_lock lock(mutex_);
    return mappings_;
  }
  [[nodiscard]] std::size_t idle_bytes() const {
    const std::scoped_lock lock(mutex_);
    return idle_;
  }

 private:
  mutable std::mutex mutex_;
  std::map<const void*, std::size_t> taken_;
  std::size_t idle_ = 0;
  std::size_t threshold_ = 0;
  int mappings_ = 0;
};

}  // namespace hocket::test
