#include "gloo/gloo_parts.hpp"

namespace hocket::detail {

namespace {

bool is_part_sent(const Signature& signature, int from, int to) {
  switch (signature.verb) {
    case Verb::gather:
      return to == signature.root;
    case Verb::scatter:
      return from == signature.root;
    case Verb::all_gather:
    case Verb::split:
    case Verb::reduce_scatter:
    case Verb::all_to_all:
      return true;
    default:
      return false;
  }
}

bool has_one_output(Verb verb) { return verb == Verb::scatter || verb == Verb::reduce_scatter; }
bool has_input_per_rank(Verb verb) { return has_one_output(verb) || verb == Verb::all_to_all; }

}  // namespace

std::span<std::byte> bytes_of_part(const Call& call, const Parts& side, int part) {
  const std::size_t element = element_size(call.signature.dtype);
  return {side.data(part, element), side.count(part) * element};
}

std::span<std::byte> part_sent(const Call& call, int rank, int peer) {
  if (!is_part_sent(call.signature, rank, peer)) {
    return {};
  }
  return bytes_of_part(call, call.input, has_input_per_rank(call.signature.verb) ? peer : 0);
}

std::span<std::byte> part_received(const Call& call, int rank, int peer) {
  if (!is_part_sent(call.signature, peer, rank)) {
    return {};
  }
  return bytes_of_part(call, call.output, has_one_output(call.signature.verb) ? 0 : peer);
}

bool has_flat_parts(const Call& call, int rank, int size) {
  const auto is_flat = [&](const auto& part_for) {
    const std::span first = part_for(call, rank, 0);
    for (int peer = 1; peer < size; ++peer) {
      const std::span part = part_for(call, rank, peer);
      if (part.size() != first.size() || part.data() != first.data() + (peer * first.size())) {
        return false;
      }
    }
    return !first.empty();
  };
  const Verb verb = call.signature.verb;
  if ((verb == Verb::gather || verb == Verb::scatter) && rank != call.signature.root) {
    return true;
  }
  return (!has_input_per_rank(verb) || is_flat(part_sent)) &&
         (has_one_output(verb) || is_flat(part_received));
}

}  // namespace hocket::detail
