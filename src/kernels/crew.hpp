#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/futex_event.hpp"
#include "kernels/copy.hpp"
#include "kernels/reduce.hpp"

namespace hocket::detail {

/// Threads that share a caller's large copies and reductions. Each takes whole elements, so the
/// bits are those of one thread. Thread-safe: a caller that finds the crew in use works alone.
class Crew {
 public:
  /// Below this, handing a share over costs more than doing it.
  static constexpr std::size_t least_share_bytes = std::size_t{16} << 10U;
  /// No message has more such shares.
  static constexpr int most_threads = 16;

  /// `threads` includes the caller.
  explicit Crew(int threads);
  ~Crew() { dismiss(); }
  /// The crew of the caller alone.
  static Crew& none();

  void copy(std::byte* to, const std::byte* from, std::size_t bytes,
            Stores stores = Stores::cached) {
    is_worth_sharing(bytes) ? copy_together(to, from, bytes, stores)
                            : copy_bytes(to, from, bytes, stores);
  }
  void reduce(ReduceKernel kernel, DType dtype, ReduceOp op, std::span<const Operand> operands,
              std::byte* out, std::size_t count, int contributors) {
    is_worth_sharing(count * element_size(dtype))
        ? reduce_together(kernel, dtype, op, operands, out, count, contributors)
        : kernel(operands, out, count, contributors);
  }

  using Task = std::function<void(std::size_t first, std::size_t count)>;
  [[nodiscard]] int threads() const { return static_cast<int>(seats_.size()) + 1; }
  /// Shares out jobs that are each worth a thread.
  void share_jobs(std::size_t count, const Task& task) { share(count, count, 1, task); }

 private:
  enum class State : std::uint8_t { idle, offered, taken };
  /// A thread gets the same share of each piece, so the lines that it meets are often its own.
  struct alignas(128) Seat {
    std::atomic<State> state{State::idle};
    const Task* task = nullptr;
    std::size_t first = 0;
    std::size_t count = 0;
  };

  [[nodiscard]] bool is_worth_sharing(std::size_t bytes) const {
    return bytes >= 2 * least_share_bytes && !seats_.empty();
  }
  void copy_together(std::byte* to, const std::byte* from, std::size_t bytes, Stores stores);
  void reduce_together(ReduceKernel kernel, DType dtype, ReduceOp op,
                       std::span<const Operand> operands, std::byte* out, std::size_t count,
                       int contributors);
  void share_elements(std::size_t count, std::size_t element_bytes, const Task& task);
  /// In up to `most_shares`, all but the last of which are multiples of `unit`.
  void share(std::size_t count, std::size_t most_shares, std::size_t unit, const Task& task);
  static bool try_to_do(Seat& seat);
  void await_offer(const Seat& seat);
  void dismiss();

  std::vector<Seat> seats_;
  std::vector<std::thread> threads_;
  std::mutex in_use_;
  alignas(128) FutexEvent wakeup_;
  std::atomic<bool> dismissed_{false};
};

}  // namespace hocket::detail
