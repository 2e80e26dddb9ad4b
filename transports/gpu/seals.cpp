#include "gpu/seals.hpp"

#include <new>

#include "failure/history.hpp"
#include "gpu/staged_collective.hpp"
#include "tensor/gpu.hpp"

namespace hocket::detail {

Seal seal_of(const Call& call, int rank, int size) {
  const std::uint64_t token = mix(call.digest, call.sequence) | 1U;
  Seal seal{token, token * static_cast<std::uint64_t>(size)};
  const Signature& signature = call.signature;
  if (has_pairwise_sizes(signature.verb)) {
    // The digest leaves these sizes out. What a sender adds, its receiver takes away.
    const auto term = [&](int from, int to, std::size_t count) {
      return mix(mix(mix(token, from), to), count);
    };
    const auto [read, written] = count_parts(signature, rank, size);
    for (int part = 0; part < read; ++part) {
      const int receiver = signature.verb == Verb::gather ? signature.root : part;
      seal.stamp += term(rank, receiver, call.input.count(part));
    }
    for (int part = 0; part < written; ++part) {
      const int sender = signature.verb == Verb::scatter ? signature.root : part;
      seal.stamp -= term(sender, rank, call.output.count(part));
    }
  }
  return seal;
}

Seals::Seals(Device gpu) : word_(Tensor::empty({1}, DType::uint64, gpu)) {
  const cuda::DeviceGuard on_gpu(gpu);
  pinned_ = cuda::pinned_empty({std::int64_t{sizeof(SealBoard)}}, DType::uint8);
  board_ = new (pinned_.data_ptr()) SealBoard();
}

void Seals::queue(SealStep::Kind kind, std::uint64_t number, std::uint64_t value,
                  const cuda::Stream& stream) {
  auto* const on_gpu = static_cast<std::uint64_t*>(word_.data_ptr());
  cuda_runtime().run_async(
      {kind, board_, number, kind == SealStep::Kind::guard ? nullptr : on_gpu, value},
      handle_of(stream));
}

void Seals::stamp(const Seal& seal, const cuda::Stream& stream) {
  queue(SealStep::Kind::stamp, 0, seal.stamp, stream);
}

std::uint64_t Seals::inspect(const Seal& seal, const cuda::Stream& stream) {
  queue(SealStep::Kind::inspect, ++inspected_, seal.expected, stream);
  return inspected_;
}

void Seals::guard(std::uint64_t number, const cuda::Stream& stream) {
  queue(SealStep::Kind::guard, number, 0, stream);
}

}  // namespace hocket::detail
