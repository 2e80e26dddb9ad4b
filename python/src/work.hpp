#pragma once

#include <c10/util/SmallVector.h>

#include <atomic>
#include <functional>
#include <hocket/request.hpp>
#include <mutex>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "group.hpp"
#include "tensors.hpp"

namespace hocket::pytorch {

/// What torch gets to know about a call.
struct Call {
  c10d::OpType type;
  const char* title;        ///< In the profiler.
  at::TensorList inputs;    ///< Whose shapes the profiler records.
  at::TensorList outputs;   ///< The result of the work and of its future.
  Milliseconds timeout{0};  ///< Of this call's `wait`, if it is more than zero.

  [[nodiscard]] at::Device device() const;
};

/// The requests behind one torch call, or behind one coalesced block of calls.
///
/// Whoever waits drives them. Callbacks cost time, so there are none until a future or the profiler
/// needs to hear of the end. Until `seal`, the work belongs to the thread that is building it.
class Work final : public c10d::Work {
 public:
  Work(const Call& call, int rank, std::uint64_t sequence, Doubts doubts);

  /// Whether this thread is inside a callback of some work's future.
  static bool is_calling_back();

  Tensor share(const at::Tensor& tensor) { return loans_.share(tensor); }
  std::vector<Tensor> share(at::TensorList tensors) { return loans_.share(tensors); }
  /// `epilogue` runs if the request succeeds, before anyone sees it complete.
  void add(Request request, std::function<void()> epilogue = {});
  /// Takes on the outputs of a call that has added its requests.
  void include(const Call& call);
  /// Notes that some transfers will start only at the end of the block.
  void hold_back() { holds_back_ = true; }
  void seal();

  bool isCompleted() override;
  [[nodiscard]] bool isSuccess() const override;
  [[nodiscard]] std::exception_ptr exception() const override;
  [[nodiscard]] int sourceRank() const override;
  std::vector<at::Tensor> result() override;
  bool wait(Milliseconds timeout) override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  [[nodiscard]] std::uint64_t getSequencenumber() const override { return sequence_; }

 private:
  c10::intrusive_ptr<Work> self();
  /// Drives the requests to their end, good or bad. Throws at Ctrl-C, or if `limit` is more than
  /// zero and passes.
  void await(Milliseconds limit);
  /// Makes torch's current stream wait for the requests, while the host goes on.
  void hold_stream(at::Device gpu);
  /// Completes `future` now, with an event behind the requests, if the GPU carries them all.
  void complete_with_event(c10::ivalue::Future& future, at::Device gpu);
  void note(const std::exception_ptr& failure) const;
  void watch();
  void conclude();
  void help_future();

  mutable c10::SmallVector<Request, 1> requests_;
  Loans loans_;
  std::vector<at::Tensor> outputs_;
  Milliseconds timeout_;
  std::uint64_t sequence_;
  Doubts doubts_;
  bool is_sealed_ = false;
  bool holds_back_ = false;
  bool has_transfers_ = false;
  std::optional<at::Device> gpu_;
  bool needs_host_ = false;  ///< Whether waiting on the stream of `gpu_` would not be enough.

  std::atomic<bool> is_watched_{false};
  std::atomic<std::size_t> unfinished_{0};
  // Under the base class's mutex.
  mutable std::exception_ptr failure_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
  bool is_concluded_ = false;
};

}  // namespace hocket::pytorch
