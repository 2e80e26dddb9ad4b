// Whatever is not reduced moves as bytes, so every dtype works. Which NCCL calls a collective
// becomes depends only on what all ranks agree on.

#include "gpu/nccl/launcher.hpp"

#include <algorithm>

#include "tensor/gpu.hpp"

namespace hocket::detail {

namespace {

/// In the order of ncclDataType_t.
constexpr std::array nccl_dtypes{DType::int8,    DType::uint8,   DType::int32,   DType::uint32,
                                 DType::int64,   DType::uint64,  DType::float16, DType::float32,
                                 DType::float64, DType::bfloat16};
static_assert(nccl_dtypes[ncclBfloat16] == DType::bfloat16);

/// One part's bytes.
Block bytes_of(const Call& call, const Parts& parts, int part) {
  const std::size_t size = element_size(call.signature.dtype);
  return {parts.data(part, size), parts.count(part) * size};
}

/// Whether it sends each part straight to its reader.
bool is_exchange(const Signature& signature) {
  return has_pairwise_sizes(signature.verb) ||
         (signature.verb == Verb::all_gather && (signature.traits & trait::uneven) != 0);
}

/// What an exchange sends to `peer`, and where it receives from there.
std::pair<Block, Block> traffic_with(const Call& call, int rank, int peer) {
  const Verb verb = call.signature.verb;
  const auto flows = [&](int sender, int receiver) {
    return (verb != Verb::gather || receiver == call.signature.root) &&
           (verb != Verb::scatter || sender == call.signature.root);
  };
  const int sent = verb == Verb::gather || verb == Verb::all_gather ? 0 : peer;
  const int received = verb == Verb::scatter ? 0 : peer;
  return {flows(rank, peer) ? bytes_of(call, call.input, sent) : Block(),
          flows(peer, rank) ? bytes_of(call, call.output, received) : Block()};
}

void exchange(const NcclTarget& to, const Call& call, const auto& note) {
  for (int peer = 0; peer < to.size; ++peer) {
    const auto [in, out] = traffic_with(call, to.rank, peer);
    if (peer != to.rank && in.count > 0) {
      note(to.api.send(in.data, in.count, ncclUint8, peer, to.comm, to.stream.native()));
    }
    if (peer != to.rank && out.count > 0) {
      note(to.api.recv(out.data, out.count, ncclUint8, peer, to.comm, to.stream.native()));
    }
  }
}

void make_calls(const NcclTarget& to, const Call& call, const auto& note) {
  const auto& [count, root, verb, dtype, our_op, traits, struct_bytes, layout] = call.signature;
  const auto [type, op] = to_nccl(call.signature).value_or(NcclReduction());
  const bool is_even = (traits & trait::uneven) == 0;
  const std::byte* in = call.input.first.data;
  std::byte* out = call.output.first.data;
  cudaStream_t stream = to.stream.native();
  if (is_exchange(call.signature)) {
    exchange(to, call, note);
  } else if (verb == Verb::all_reduce) {
    note(to.api.all_reduce(in, out, count, type, op, to.comm, stream));
  } else if (verb == Verb::reduce) {
    note(to.api.reduce(in, out, count, type, op, root, to.comm, stream));
  } else if (verb == Verb::broadcast) {
    note(to.api.broadcast(in, out, count * element_size(dtype), ncclUint8, root, to.comm, stream));
  } else if (verb == Verb::all_gather) {
    note(to.api.all_gather(in, out, count * element_size(dtype), ncclUint8, to.comm, stream));
  } else if (verb == Verb::reduce_scatter && is_even) {
    note(to.api.reduce_scatter(in, out, count, type, op, to.comm, stream));
  } else if (verb == Verb::reduce_scatter) {
    for (int owner = 0; owner < to.size; ++owner) {
      if (const Block part = call.input.list[owner]; part.count > 0) {
        note(to.api.reduce(part.data, owner == to.rank ? out : nullptr, part.count, type, op, owner,
                           to.comm, stream));
      }
    }
  }
}

}  // namespace

std::optional<NcclReduction> to_nccl(const Signature& signature) {
  const auto* found = std::ranges::find(nccl_dtypes, signature.dtype);
  const auto type = static_cast<ncclDataType_t>(found - nccl_dtypes.begin());
  const auto only_if = [&](bool sound, ncclRedOp_t op) {
    return sound && found != nccl_dtypes.end() ? std::optional(NcclReduction(type, op))
                                               : std::nullopt;
  };
  const bool is_integer = type <= ncclUint64;
  switch (signature.op) {
    case ReduceOp::sum:
      return only_if(true, ncclSum);
    case ReduceOp::product:
      return only_if(true, ncclProd);
    case ReduceOp::min:  // NCCL's min and max let a number win over NaN.
      return only_if(is_integer, ncclMin);
    case ReduceOp::max:
      return only_if(is_integer, ncclMax);
    case ReduceOp::avg:
      return only_if(!is_integer, ncclAvg);
    default:
      return std::nullopt;
  }
}

void copy_own_part(const Call& call, int rank, const cuda::Stream& stream) {
  if (is_exchange(call.signature)) {
    if (const auto [in, out] = traffic_with(call, rank, rank);
        in.count > 0 && in.data != out.data) {
      cuda_runtime().copy_async(out.data, in.data, in.count, handle_of(stream));
    }
  }
}

ncclResult_t issue(const NcclTarget& to, const Call& call) {
  ncclResult_t first_error = ncclSuccess;
  const auto note = [&](ncclResult_t result) {
    first_error = first_error == ncclSuccess && result != ncclInProgress ? result : first_error;
  };
  note(to.api.group_start());
  make_calls(to, call, note);
  note(to.api.group_end());
  return first_error;
}

}  // namespace hocket::detail
