#pragma once

#include <functional>
#include <optional>

#include "api/invocation.hpp"
#include "api/shapes.hpp"
#include "call/call.hpp"
#include "tensor/access.hpp"
#include "tensor/impl.hpp"

// Recognises the calls that may take the engine's shortcuts. Nothing is refused here.

namespace hocket::detail {

struct PlainMemory {
  std::byte* data;
  std::size_t count;
  DType dtype;

  [[nodiscard]] std::byte* end() const { return data + (count * element_size(dtype)); }
};

/// Empty unless `argument` is a small run of the host's memory that could serve in any role.
inline std::optional<PlainMemory> plain_memory_of(const Argument& argument) {
  PlainMemory memory{};
  if (argument.form == Argument::Form::memory && argument.struct_bytes == 0) {
    memory = {static_cast<std::byte*>(const_cast<void*>(argument.address)), argument.count,
              argument.dtype};
  } else if (argument.form == Argument::Form::tensor) {
    const TensorImpl& tensor = TensorAccess::impl(*static_cast<const Tensor*>(argument.address));
    if (tensor.layout != Layout::strided || !tensor.contiguous || tensor.read_only ||
        tensor.device.type() != DeviceType::cpu) {
      return std::nullopt;
    }
    memory = {tensor.data, static_cast<std::size_t>(tensor.numel), tensor.dtype};
  } else if (argument.form == Argument::Form::view) {
    const View& view = *static_cast<const View*>(argument.address);
    if (view.struct_bytes > 0 || view.is_read_only || view.device != Device() ||
        !view.is_contiguous()) {
      return std::nullopt;
    }
    memory = {view.data, view.count(), view.dtype};
  } else {
    return std::nullopt;
  }
  const bool is_small = memory.count <= PlainCall::most_bytes &&
                        memory.count * element_size(memory.dtype) <= PlainCall::most_bytes;
  return is_small && (memory.data != nullptr || memory.count == 0) ? std::optional(memory)
                                                                   : std::nullopt;
}

/// `room` is for the shape of a view, which has none of its own to point to.
inline std::optional<PlainCall> plain_call_of(const Invocation& invocation, Dims& room) {
  const std::optional<PlainMemory> in = plain_memory_of(invocation.in);
  const std::optional<PlainMemory> out = plain_memory_of(invocation.out);
  if (!in || !out || invocation.function != nullptr) {
    return std::nullopt;
  }
  // A routine learns each argument's role from its address, so even an empty one needs its own.
  if ((in->data == out->data && in->count + out->count > 0) ||
      (std::less()(in->data, out->end()) && std::less()(out->data, in->end()))) {
    return std::nullopt;
  }
  const Argument* shaped = shaped_argument_of(invocation);
  const Dims& dims = dims_of_plain(shaped != nullptr ? *shaped : Argument(), room);
  if (Dims other; invocation.is_out_of_place &&
                  shapes_clash(dims.digest, dims_of_plain(invocation.out, other).digest)) {
    return std::nullopt;
  }
  return PlainCall{{static_cast<std::uint32_t>(in->count), static_cast<std::uint32_t>(out->count),
                    invocation.root, invocation.verb, invocation.op, in->dtype, out->dtype,
                    invocation.is_out_of_place},
                   in->data,
                   out->data,
                   &dims};
}

/// With one named peer other than `rank`, and one tag of the user's.
inline std::optional<Transfer> plain_transfer_of(const TransferInvocation& invocation, int rank,
                                                 int size) {
  const auto& [verb, data, peer, tag, way, has_private_tag, ticket] = invocation;
  const std::optional<PlainMemory> memory = plain_memory_of(data);
  if (!memory || peer < 0 || peer >= size || peer == rank || tag < 0 || way != Way::usual ||
      ticket != 0) {
    return std::nullopt;
  }
  return Transfer{.signature = {memory->count, tag, verb, memory->dtype},
                  .peer = peer,
                  .data = memory->data,
                  .fit = data.fit};
}

}  // namespace hocket::detail
