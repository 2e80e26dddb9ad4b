#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <hocket/hocket.hpp>
#include <memory>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace hocket::pytorch {

using Milliseconds = std::chrono::milliseconds;
using TorchStore = c10::intrusive_ptr<c10d::Store>;

/// Meets the other ranks through `store`. Ctrl-C interrupts it.
Communicator meet(const TorchStore& store, int rank, int size, Milliseconds timeout);

/// Counts the reasons to doubt that a group's pending work will ever finish.
using Doubts = std::shared_ptr<std::atomic<int>>;

/// A communicator that ends in the ways that Python programs do.
class Group {
 public:
  static std::shared_ptr<Group> create(Communicator communicator);
  /// Closes every group that this process has open, and prints their errors. If it is `failing`,
  /// the other ranks are not waited for.
  static void close_all(bool failing);

  explicit Group(Communicator communicator);

  Communicator& communicator() { return communicator_; }
  [[nodiscard]] const Doubts& doubts() const { return doubts_; }

  /// Finishes pending work, or aborts it after a moment if there are doubts or at Ctrl-C.
  ///
  /// Throws only for a mismatch that no call has reported, since results may then be wrong. Other
  /// failures are warnings: a program that recovers from one must be able to destroy its groups.
  void close();

 private:
  Communicator communicator_;
  Doubts doubts_ = std::make_shared<std::atomic<int>>(0);
  pid_t owner_;
};

}  // namespace hocket::pytorch
