#include "gloo/gloo_collectives.hpp"

#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/gather.h>
#include <gloo/reduce.h>
#include <gloo/scatter.h>

#include <algorithm>
#include <array>

#include "gloo/gloo_parts.hpp"
#include "kernels/reduce.hpp"

namespace hocket::detail {

namespace {

/// The most scratch memory that `reduce` and `reduce_scatter` use.
constexpr std::size_t reduce_slab_bytes = std::size_t{16} << 20U;
constexpr std::size_t reduce_scatter_slab_bytes = std::size_t{2} << 20U;
/// Gloo's own collectives have a number of their own in the top byte of their slots.
constexpr std::uint64_t direct_slot = 0;

using GlooBuffer = std::unique_ptr<gloo::transport::UnboundBuffer>;

/// Calls `action` with `data` as a pointer to elements of `size` bytes, which is all that Gloo
/// needs to know of a type to cut a buffer between elements.
template <std::size_t guess = 1>
void with_elements(std::byte* data, std::size_t size, const auto& action) {
  if (size == guess) {
    action(reinterpret_cast<std::array<std::byte, guess>*>(data));
  } else if constexpr (guess < 16) {
    with_elements<2 * guess>(data, size, action);
  }
}

/// One call. Data that is only moved goes as bytes.
class GlooCall {
 public:
  GlooCall(const GlooContext& context, const Call& call, std::vector<std::byte>& scratch)
      : context_(context), call_(call), scratch_(scratch) {}

  void run(bool flat) {
    switch (call_.signature.verb) {
      case Verb::all_reduce:
        return all_reduce();
      case Verb::reduce:
        return reduce();
      case Verb::reduce_scatter:
        return reduce_scatter();
      case Verb::broadcast:
        return broadcast();
      case Verb::gather:
        return flat ? gather() : exchange_parts();
      case Verb::scatter:
        return flat ? scatter() : exchange_parts();
      case Verb::all_gather:
      case Verb::split:
        return flat ? all_gather() : exchange_parts();
      case Verb::all_to_all:
        return flat ? all_to_all() : exchange_parts();
      default:
        gloo::BarrierOptions options(context_);
        return gloo::barrier(options);
    }
  }

 private:
  [[nodiscard]] std::span<std::byte> in(int part = 0) const {
    return bytes_of_part(call_, call_.input, part);
  }
  [[nodiscard]] std::span<std::byte> out(int part = 0) const {
    return bytes_of_part(call_, call_.output, part);
  }
  static std::span<std::byte> slab_of(std::span<std::byte> whole, std::size_t start,
                                      std::size_t most) {
    const std::span rest = whole.subspan(std::min(start, whole.size()));
    return rest.first(std::min(most, rest.size()));
  }
  std::byte* scratch(std::size_t bytes) {
    scratch_.resize(std::max(bytes, scratch_.size()));
    return scratch_.data();
  }

  /// Gloo combines two values at a time, so `avg` is a sum that `finish_average` divides.
  [[nodiscard]] auto combiner() const {
    const ReduceOp op = call_.signature.op == ReduceOp::avg ? ReduceOp::sum : call_.signature.op;
    return [kernel = find_reduce_kernel(call_.signature.dtype, op)](
               void* result, const void* a, const void* b, std::size_t count) {
      const std::array<Operand, 2> operands{
          {{static_cast<const std::byte*>(a), false}, {static_cast<const std::byte*>(b), false}}};
      kernel(operands, static_cast<std::byte*>(result), count, 2);
    };
  }
  void finish_average(std::span<std::byte> sums) const {
    if (call_.signature.op == ReduceOp::avg && !sums.empty()) {
      const Operand operand{sums.data(), false};
      find_reduce_kernel(call_.signature.dtype, ReduceOp::avg)({&operand, 1}, sums.data(),
                                                               sums.size() / element_, size_);
    }
  }

  void all_reduce() {
    if (out().empty()) {
      return;
    }
    gloo::AllreduceOptions options(context_);
    if (in().data() != out().data()) {
      with_elements(in().data(), element_,
                    [&](auto* data) { options.setInput(data, call_.signature.count); });
    }
    with_elements(out().data(), element_,
                  [&](auto* data) { options.setOutput(data, call_.signature.count); });
    options.setReduceFunction(combiner());
    gloo::allreduce(options);
    finish_average(out());
  }

  // Gloo writes the output on every rank, so all but the root give it scratch memory.
  void reduce() {
    for (std::size_t start = 0; start < in().size(); start += reduce_slab_bytes) {
      const std::span slab = slab_of(in(), start, reduce_slab_bytes);
      const std::size_t count = slab.size() / element_;
      gloo::ReduceOptions options(context_);
      std::byte* result = rank_ == root_ ? &out()[start] : scratch(slab.size());
      if (result != slab.data()) {
        with_elements(slab.data(), element_, [&](auto* data) { options.setInput(data, count); });
      }
      with_elements(result, element_, [&](auto* data) { options.setOutput(data, count); });
      options.setRoot(root_);
      options.setReduceFunction(combiner());
      gloo::reduce(options);
      if (rank_ == root_) {
        finish_average({result, slab.size()});
      }
    }
  }

  // Gloo has no such function. Each rank takes its part from the others in turn.
  void reduce_scatter() {
    constexpr std::size_t most = reduce_scatter_slab_bytes;
    const auto combine = combiner();
    std::byte* arrived = scratch(std::min(out().size(), most));
    for (int distance = 1; distance < size_; ++distance) {
      const int to = (rank_ + distance) % size_;
      const int from = (rank_ + size_ - distance) % size_;
      const GlooBuffer sending = buffer_for(in(to));
      std::size_t sends = 0;
      for (std::size_t start = 0; start < in(to).size(); start += most, ++sends) {
        sending->send(to, direct_slot, start, slab_of(in(to), start, most).size());
      }
      for (std::size_t start = 0; start < out().size(); start += most) {
        const std::span slab = slab_of(out(), start, most);
        const GlooBuffer receiving = buffer_for({arrived, slab.size()});
        receiving->recv(from, direct_slot);
        receiving->waitRecv();
        combine(slab.data(), distance == 1 ? &in(rank_)[start] : slab.data(), arrived,
                slab.size() / element_);
      }
      for (; sends > 0; --sends) {
        sending->waitSend();
      }
    }
    finish_average(out());
  }

  void broadcast() {
    gloo::BroadcastOptions options(context_);
    options.setOutput(out().data(), out().size());
    options.setRoot(root_);
    if (!out().empty()) {
      gloo::broadcast(options);
    }
  }

  void gather() {
    gloo::GatherOptions options(context_);
    options.setInput(in().data(), in().size());
    if (rank_ == root_) {
      options.setOutput(out().data(), size_ * in().size());
    }
    options.setRoot(root_);
    gloo::gather(options);
  }

  void scatter() {
    gloo::ScatterOptions options(context_);
    if (rank_ == root_) {
      std::vector<std::byte*> parts(size_);
      for (int part = 0; part < size_; ++part) {
        parts[part] = in(part).data();
      }
      options.setInputs(parts, out().size());
    }
    options.setOutput(out().data(), out().size());
    options.setRoot(root_);
    gloo::scatter(options);
  }

  void all_gather() {
    gloo::AllgatherOptions options(context_);
    if (in().data() != out(rank_).data()) {
      options.setInput(in().data(), in().size());
    }
    options.setOutput(out().data(), size_ * in().size());
    gloo::allgather(options);
  }

  void all_to_all() {
    gloo::AlltoallOptions options(context_);
    options.setInput(in().data(), size_ * in().size());
    options.setOutput(out().data(), size_ * out().size());
    gloo::alltoall(options);
  }

  /// Parts that are uneven or lie apart go straight to their readers.
  void exchange_parts() {
    std::vector<GlooBuffer> receives;
    std::vector<GlooBuffer> sends;
    for (int distance = 1; distance < size_; ++distance) {
      const int from = (rank_ + size_ - distance) % size_;
      const int to = (rank_ + distance) % size_;
      if (const std::span part = part_received(call_, rank_, from); !part.empty()) {
        receives.emplace_back(buffer_for(part))->recv(from, direct_slot);
      }
      if (const std::span part = part_sent(call_, rank_, to); !part.empty()) {
        sends.emplace_back(buffer_for(part))->send(to, direct_slot);
      }
    }
    const std::span own = part_sent(call_, rank_, rank_);
    if (std::byte* place = part_received(call_, rank_, rank_).data(); place != own.data()) {
      std::copy(own.begin(), own.end(), place);
    }
    for (const GlooBuffer& receive : receives) {
      receive->waitRecv();
    }
    for (const GlooBuffer& send : sends) {
      send->waitSend();
    }
  }

  [[nodiscard]] GlooBuffer buffer_for(std::span<std::byte> bytes) const {
    return context_->createUnboundBuffer(bytes.data(), bytes.size());
  }

  const GlooContext& context_;
  const Call& call_;
  std::vector<std::byte>& scratch_;
  const int rank_ = context_->rank;
  const int size_ = context_->size;
  const int root_ = call_.signature.root;
  const std::size_t element_ = element_size(call_.signature.dtype);
};

}  // namespace

void run_on_gloo(const GlooContext& context, const Call& call, bool flat,
                 std::vector<std::byte>& scratch) {
  GlooCall(context, call, scratch).run(flat);
}

}  // namespace hocket::detail
