#pragma once

#include <cstdint>

#include "cuda/word_copy.hpp"

namespace hocket::detail {

/// A word of pinned memory that both the host and kernels use.
class SharedWord {
 public:
#ifdef __CUDA_ARCH__
  __device__ std::uint64_t get() const {
    return *const_cast<const volatile std::uint64_t*>(&word_);
  }
  __device__ void set(std::uint64_t value) {
    *const_cast<volatile std::uint64_t*>(&word_) = value;
    __threadfence_system();
  }
#else
  [[nodiscard]] HOCKET_HOST_AND_DEVICE std::uint64_t get() const {
    return __atomic_load_n(&word_, __ATOMIC_SEQ_CST);
  }
  HOCKET_HOST_AND_DEVICE void set(std::uint64_t value) {
    __atomic_store_n(&word_, value, __ATOMIC_SEQ_CST);
  }
#endif

 private:
  std::uint64_t word_ = 0;
};

struct SealBoard {
  SharedWord is_aborted;
  SharedWord first_broken;  ///< The number of a seal, from 1.
  SharedWord has_trapped;
};

/// The work of a one-thread kernel. `Seals`, in transports/gpu, tells what they add up to.
struct SealStep {
  enum class Kind : std::uint8_t { stamp, inspect, guard };

  /// False if the GPU must stop.
  [[nodiscard]] HOCKET_HOST_AND_DEVICE bool run() const {
    const std::uint64_t first_broken = board->first_broken.get();
    if (kind == Kind::stamp) {
      *word = board->is_aborted.get() != 0 ? 0 : value;
    } else if (kind == Kind::inspect) {
      if (first_broken == 0 && (*word != value || board->is_aborted.get() != 0)) {
        board->first_broken.set(number);
      }
    } else if (first_broken != 0 && first_broken <= number) {
      board->has_trapped.set(1);
      return false;
    }
    return true;
  }

  Kind kind;
  SealBoard* board;
  std::uint64_t number;
  // Not for a guard.
  std::uint64_t* word;  ///< On the GPU.
  std::uint64_t value;
};

}  // namespace hocket::detail
