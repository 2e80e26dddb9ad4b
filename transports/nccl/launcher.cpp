// Whatever is not reduced moves as bytes, so every dtype works. Which NCCL calls a collective
// becomes depends only on what all ranks agree on: one rank may pass a list where another passes
// one buffer.

#include "nccl/launcher.hpp"

#include "tensor/gpu.hpp"

namespace hocket::detail {

namespace {

std::optional<ncclDataType_t> nccl_type_of(DType dtype) {
  switch (dtype) {
    case DType::int8:
      return ncclInt8;
    case DType::uint8:
      return ncclUint8;
    case DType::int32:
      return ncclInt32;
    case DType::uint32:
      return ncclUint32;
    case DType::int64:
      return ncclInt64;
    case DType::uint64:
      return ncclUint64;
    case DType::float16:
      return ncclFloat16;
    case DType::bfloat16:
      return ncclBfloat16;
    case DType::float32:
      return ncclFloat32;
    case DType::float64:
      return ncclFloat64;
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<NcclReduction> to_nccl(const Signature& signature) {
  const std::optional<ncclDataType_t> type = nccl_type_of(signature.dtype);
  if (!type) {
    return std::nullopt;
  }
  const auto only_if = [&](bool sound, ncclRedOp_t op) {
    return sound ? std::optional(NcclReduction(*type, op)) : std::nullopt;
  };
  const bool is_integer = *type <= ncclUint64;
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

Launcher::Launcher(const Target& target, const Call& call)
    : to_(target), call_(call), element_bytes_(element_size(call.signature.dtype)) {}

void Launcher::note(ncclResult_t result) {
  if (first_error_ == ncclSuccess && result != ncclInProgress) {
    first_error_ = result;
  }
}

ncclResult_t Launcher::issue() {
  note(to_.api.group_start());
  try {
    issue_calls();
  } catch (...) {
    to_.api.group_end();  // Or the thread's next NCCL call, whoever makes it, would join the group.
    throw;
  }
  note(to_.api.group_end());
  return first_error_;
}

void Launcher::issue_calls() {
  const Signature& signature = call_.signature;
  std::byte* data = call_.output.first.data;
  const auto [type, op] = to_nccl(signature).value_or(NcclReduction());
  cudaStream_t stream = to_.stream.native();
  switch (signature.verb) {
    case Verb::all_reduce:
      note(to_.api.all_reduce(data, data, signature.count, type, op, to_.comm, stream));
      break;
    case Verb::reduce:
      note(to_.api.reduce(data, data, signature.count, type, op, signature.root, to_.comm, stream));
      break;
    case Verb::broadcast:
      note(to_.api.broadcast(data, data, signature.count * element_bytes_, ncclUint8,
                             signature.root, to_.comm, stream));
      break;
    case Verb::reduce_scatter:
      reduce_scatter();
      break;
    case Verb::all_gather:
      all_gather();
      break;
    default:
      exchange();
  }
}

Tensor Launcher::bytes_of(const Parts& parts, int part) const {
  return Tensor::from_blob(parts.data(part, element_bytes_),
                           {static_cast<std::int64_t>(parts.count(part) * element_bytes_)},
                           DType::uint8, call_.device);
}

Tensor Launcher::make_scratch() {
  const auto part_bytes = static_cast<std::int64_t>(call_.signature.count * element_bytes_);
  Tensor scratch = stream_ordered_empty({to_.size, part_bytes}, DType::uint8, to_.stream);
  sequel_ = [scratch] {};
  return scratch;
}

void Launcher::reduce_scatter() {
  const auto [type, op] = to_nccl(call_.signature).value_or(NcclReduction());
  const Parts& input = call_.input;
  std::byte* output = call_.output.first.data;
  cudaStream_t stream = to_.stream.native();
  if (is_uneven()) {
    for (int owner = 0; owner < to_.size; ++owner) {
      if (input.count(owner) > 0) {
        note(to_.api.reduce(input.data(owner, element_bytes_), owner == to_.rank ? output : nullptr,
                            input.count(owner), type, op, owner, to_.comm, stream));
      }
    }
    return;
  }
  const void* joined = input.first.data;
  if (!input.list.empty() && call_.signature.count > 0) {
    const Tensor scratch = make_scratch();
    for (int part = 0; part < to_.size; ++part) {
      scratch.narrow(0, part, 1).view({-1}).copy_(bytes_of(input, part));
    }
    joined = scratch.data_ptr();
  }
  note(to_.api.reduce_scatter(joined, output, call_.signature.count, type, op, to_.comm, stream));
}

void Launcher::all_gather() {
  if (is_uneven()) {
    exchange();
    return;
  }
  void* joined = call_.output.first.data;
  if (!call_.output.list.empty() && call_.signature.count > 0) {
    const Tensor scratch = make_scratch();
    joined = scratch.data_ptr();
    std::vector<Tensor> outputs;
    outputs.reserve(to_.size);
    for (int part = 0; part < to_.size; ++part) {
      outputs.push_back(bytes_of(call_.output, part));
    }
    sequel_ = [scratch, outputs] {
      for (std::int64_t part = 0; const Tensor& output : outputs) {
        output.copy_(scratch.narrow(0, part++, 1).view({-1}));
      }
    };
  }
  note(to_.api.all_gather(call_.input.data(0, element_bytes_), joined,
                          call_.signature.count * element_bytes_, ncclUint8, to_.comm,
                          to_.stream.native()));
}

void Launcher::exchange() {
  const Verb verb = call_.signature.verb;
  const auto flows = [&](int from, int to) {
    return (verb != Verb::gather || to == call_.signature.root) &&
           (verb != Verb::scatter || from == call_.signature.root);
  };
  const Parts& input = call_.input;
  const Parts& output = call_.output;
  for (int peer = 0; peer < to_.size; ++peer) {
    const int sent = verb == Verb::gather || verb == Verb::all_gather ? 0 : peer;
    const int received = verb == Verb::scatter ? 0 : peer;
    const bool sends = flows(to_.rank, peer) && input.count(sent) > 0;
    if (peer == to_.rank) {
      if (sends) {
        bytes_of(output, received).copy_(bytes_of(input, sent));
      }
      continue;
    }
    if (sends) {
      note(to_.api.send(input.data(sent, element_bytes_), input.count(sent) * element_bytes_,
                        ncclUint8, peer, to_.comm, to_.stream.native()));
    }
    if (flows(peer, to_.rank) && output.count(received) > 0) {
      note(to_.api.recv(output.data(received, element_bytes_),
                        output.count(received) * element_bytes_, ncclUint8, peer, to_.comm,
                        to_.stream.native()));
    }
  }
}

}  // namespace hocket::detail
