#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/errors.hpp"
#include "call/plain_call.hpp"
#include "call/signature.hpp"
#include "hocket/detail/argument.hpp"
#include "hocket/device.hpp"
#include "hocket/request.hpp"
#include "tensor/dims.hpp"

namespace hocket::detail {

/// Contiguous elements.
struct Block {
  std::byte* data = nullptr;
  std::size_t count = 0;
};

/// The input or the output of a collective: one part, or one for each rank.
struct Parts {
  Block first;              ///< The others follow it in memory, unless there is a list.
  std::vector<Block> list;  ///< Every part, if the caller gave a list.

  [[nodiscard]] std::size_t count(int part) const {
    return list.empty() ? first.count : list[part].count;
  }
  [[nodiscard]] std::byte* data(int part, std::size_t element_bytes) const {
    return list.empty() ? first.data + (part * first.count * element_bytes) : list[part].data;
  }
};

struct Call;

/// An output that has no memory until it is known how much will arrive. Its members throw
/// `system` if there is no memory for it.
class Resizer {
 public:
  virtual ~Resizer() = default;

  /// Gives `call` its output and its size, from the count of each part.
  virtual void fit(Call& call, std::span<const std::uint64_t> counts) = 0;
  /// For a receive: returns where `count` elements will go. Some may not be there until `extend`.
  virtual std::byte* reserve(std::size_t count) = 0;
  /// Makes all before `end` writable, and says whether any was not. A vector zeroes what it gains,
  /// which costs little if done just before the same bytes are written.
  virtual bool extend(const std::byte* end) = 0;
};

/// One collective, with its arguments checked and reduced to contiguous memory. Input and output
/// are apart, or else the one is exactly this rank's part of the other.
struct Call {
  Signature signature;
  Parts input;
  Parts output;
  Device device;
  /// Until the output is fitted. A channel is started with one only for a gather or a scatter, and
  /// then fits it to what the senders' own calls say.
  Resizer* resizer = nullptr;
  const PlainCall* plain = nullptr;  ///< What it came from, if it could be repeated as a routine.

  std::uint64_t sequence = 0;  ///< From 1, in the order in which calls enter the group.
  std::uint64_t digest = 0;    ///< Of this signature, all before it, and its own first value.
  Dims dims;

  /// The side that has a part for each rank; the output if both have.
  [[nodiscard]] const Parts& per_rank_side() const {
    const bool is_input = signature.verb == Verb::scatter || signature.verb == Verb::reduce_scatter;
    return is_input ? input : output;
  }
  /// Sets the signature's count from the parts.
  void count_parts() {
    const auto is_uneven = [](const Parts& parts) {
      return std::ranges::any_of(
          parts.list, [&](const Block& part) { return part.count != parts.list.front().count; });
    };
    const Parts& parts = per_rank_side();
    signature.count = parts.count(0);
    if (is_uneven(input) || is_uneven(output)) {
      signature.traits |= trait::uneven;
      signature.count = 0;
      for (const Block& part : parts.list) {
        signature.count += part.count;
      }
    }
  }
};

class Operation;

/// One send, receive or probe.
struct Transfer {
  Signature signature;
  int peer = 0;  ///< `any_source` until such a receive is matched.
  std::byte* data = nullptr;
  Device device;
  Resizer* resizer = nullptr;
  Argument::Fit fit = Argument::Fit::exact;
  Way way = Way::usual;
  std::uint64_t ticket = 0;  ///< Of a claimed message: a probe gets it, and a receive shows it.

  Operation* owner = nullptr;
  bool moved = false;  ///< Set by the channel on progress, which puts off the timeout.
  bool finished = false;

  /// `any_tag` until such a receive is matched.
  [[nodiscard]] int tag() const { return signature.root; }
  /// Whether this receive can take `sent`.
  [[nodiscard]] bool suits(const Signature& sent) const {
    if (sent.traits != (signature.traits & ~trait::resized)) {
      return false;
    }
    if (fit == Argument::Fit::any_bytes) {
      return sent.count <= bytes() / element_size(sent.dtype);
    }
    return sent.dtype == signature.dtype && sent.struct_bytes == signature.struct_bytes &&
           !layouts_clash(sent.layout, signature.layout) &&
           (sent.count == signature.count || resizer != nullptr ||
            (fit == Argument::Fit::at_most && sent.count < signature.count));
  }
  /// Makes this the receive of `sent`, and says whether the two fit.
  bool accept(int source, const Signature& sent) {
    peer = source;
    if (!suits(sent)) [[unlikely]] {
      return false;
    }
    if (resizer != nullptr) {
      data = resizer->reserve(sent.count);
    }
    adopt(source, sent);
    return true;
  }
  /// Takes on the message's source, tag, size and type.
  void adopt(int source, const Signature& sent) {
    const Verb own = signature.verb;
    peer = source;
    signature = sent;
    signature.verb = own;
  }
  [[nodiscard]] Status status() const {
    if (signature.verb == Verb::probe && (signature.traits & trait::on_gpu) != 0) [[unlikely]] {
      fail(ErrorCode::unsupported,
           "probe: the message from rank {} with tag {} is on a GPU; receive it as resized", peer,
           tag());
    }
    const std::size_t size =
        signature.struct_bytes == 0 ? signature.count : signature.count / signature.struct_bytes;
    return {peer, tag(), size, bytes(), signature.dtype};
  }
  [[nodiscard]] std::size_t bytes() const {
    return signature.count * element_size(signature.dtype);
  }
};

}  // namespace hocket::detail
