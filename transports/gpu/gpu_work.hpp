#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "engine/operation.hpp"
#include "hocket/cuda.hpp"

namespace hocket::detail {

class GpuContext;
class Janitor;

/// The GPU's side of one operation: its tensors, and its place in the caller's streams. After
/// `begin`, it is used under the engine's lock.
class GpuWork {
 public:
  // While the arguments are checked.
  void keep(const Tensor& tensor) { kept_.push_back(tensor); }
  /// Contiguous memory, on the current stream, that lasts until the operation ends. Before `begin`,
  /// a shortage first makes the framework release its cache.
  Tensor scratch(const Sizes& sizes, DType dtype, Device device);
  /// They run last to first, so that one may fill what an earlier one reads.
  void add_write_back(const Holdings::WriteBack& write_back) {
    write_backs_.push_front(write_back);
  }

  /// Notes how far the caller's stream has got. `parts` counts the operation's transfers, or is one
  /// for a collective.
  void begin(GpuContext& context, std::size_t parts);
  /// Instead of `begin`, for an operation that makes its own copies and runs on the host channel.
  void begin_on_host(const GpuContext& context);
  /// The point that `begin` noted, after which the tensors may be used.
  [[nodiscard]] const cuda::Event& called() const { return called_.value(); }
  /// Whether the stream has reached it. Throws `timeout` if that takes too long.
  bool is_due();

  /// Notes that one part is now on NCCL's `stream`, and returns the point after it. For the only
  /// part, that is after the write-backs too.
  cuda::Event note_launch(const cuda::Stream& stream);
  /// Notes the seal of a part that writes to the caller's tensors.
  void note_seal(std::uint64_t number) { last_seal_ = number; }
  /// Notes that one part goes through host memory.
  void note_staging() { is_staged_ = true; }
  /// For when the host has seen the rest finish: does the write-backs, and says when they are done.
  bool write_back();
  /// The outputs never came, so the caller's must stay as they are.
  void skip_write_backs() { write_backs_.clear(); }

  /// Makes `stream` wait for the operation, if all of it is queued on the GPU. Should it then
  /// fail, the GPU stops there.
  ///
  /// A stream is never made to wait for the host: CUDA cannot see such a wait, and may put the
  /// copies that it depends on behind it, or block them while it loads a kernel or frees memory.
  bool order_before(const cuda::Stream& stream);
  /// Whether `order_before` would succeed.
  [[nodiscard]] bool is_launched() const;
  /// Whether `order_before` is known never to succeed.
  [[nodiscard]] bool is_staged() const { return is_staged_; }
  /// Whether it has succeeded, so that the caller's streams may go on with the outputs.
  [[nodiscard]] bool is_relied_on() const { return is_relied_on_; }
  /// Drops tensors on another thread. Freeing one waits for the GPU, which may be waiting for a
  /// rank that waits for the engine. Needs no lock.
  void discard(std::vector<Tensor> tensors) const;
  /// Lets go of the tensors. Scratch outlives the janitor's earlier chores if it is `still_in_use`.
  void end(bool still_in_use = false);

  int transfers_left = 0;

 private:
  void queue_write_backs(const cuda::Stream& stream);

  GpuContext* context_ = nullptr;  ///< From `begin` to `end`.
  std::shared_ptr<Janitor> janitor_;
  std::size_t parts_ = 0;
  std::uint64_t last_seal_ = 0;
  bool is_staged_ = false;
  bool is_relied_on_ = false;
  std::vector<Tensor> kept_;
  std::vector<Tensor> scratch_;
  std::list<Holdings::WriteBack> write_backs_;
  std::optional<cuda::Event> called_;
  bool is_due_ = false;
  std::optional<TimePoint> awaited_since_;
  std::vector<cuda::Event> launched_;
  std::optional<cuda::Event> written_back_;
};

}  // namespace hocket::detail
