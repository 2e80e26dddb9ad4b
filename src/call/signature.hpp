#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "call/layout.hpp"
#include "hocket/dtype.hpp"
#include "hocket/reduce_op.hpp"

namespace hocket::detail {

enum class Verb : std::uint8_t {
  all_reduce,
  reduce,
  broadcast,
  gather,
  scatter,
  all_gather,
  reduce_scatter,
  all_to_all,
  scan,
  exclusive_scan,
  barrier,
  split,
  shared_empty,
  grow,
  newcomers,  ///< Travels as an all_reduce with the trait `census`.
  send,
  recv,
  probe,
};

/// How a send or a probe differs from the usual one. The peer is not told.
enum class Way : std::uint8_t {
  usual,
  delivering,  ///< It waits for its receive, however small it is.
  claiming,    ///< It sets aside what it finds.
};

/// Bits of `Signature::traits`.
namespace trait {
inline constexpr std::uint8_t refused = 1;  ///< It had bad arguments and only used up its number.
inline constexpr std::uint8_t uneven = 2;   ///< Parts differ in size, and `count` is their total.
/// The data is on a GPU. On a send or receive, it marks the offer that stands in for the data.
inline constexpr std::uint8_t on_gpu = 4;
inline constexpr std::uint8_t sparse = 8;  ///< Of a sparse tensor, so `count` says nothing.
/// Its outputs take the sizes that arrive, which the ranks tell each other first.
inline constexpr std::uint8_t resized = 16;
inline constexpr std::uint8_t pickled = 32;  ///< A step of one of Python's `*_object` calls.
inline constexpr std::uint8_t census =
    64;  ///< Made by `newcomers()`, and by no call of the user's.
/// A reduction by the user's function, or one of its phases. `layout` may stand for the function.
inline constexpr std::uint8_t by_function = 128;
}  // namespace trait

/// What the ranks of a call must agree on. Every message carries it.
struct Signature {
  std::uint64_t count = 0;  ///< Elements, per rank where there is a part for each.
  std::int32_t root = 0;    ///< Or the tag of a send or receive.
  Verb verb = Verb::barrier;
  DType dtype = DType::uint8;
  ReduceOp op = ReduceOp::sum;
  std::uint8_t traits = 0;
  std::uint32_t struct_bytes = 0;  ///< Unless zero, the data is structs, and `count` is in bytes.
  std::uint32_t layout = 0;        ///< Of the structs. Compare it by `layouts_clash`.

  /// Of one part alone.
  [[nodiscard]] Signature with_count(std::uint64_t elements) const {
    return {elements, root, verb, dtype, op, 0, struct_bytes, layout};
  }
  [[nodiscard]] std::array<std::uint64_t, 3> words() const {
    return std::bit_cast<std::array<std::uint64_t, 3>>(*this);
  }
  friend bool operator==(const Signature& a, const Signature& b) { return a.words() == b.words(); }
};

/// Whether a size is known only to the two ranks that exchange it, and so is checked by them alone.
constexpr bool has_pairwise_sizes(Verb verb) {
  return verb == Verb::gather || verb == Verb::scatter || verb == Verb::all_to_all;
}

constexpr bool is_scan(Verb verb) { return verb == Verb::scan || verb == Verb::exclusive_scan; }

/// Whether its input and output are one part each.
constexpr bool has_one_part(Verb verb) {
  return verb == Verb::all_reduce || verb == Verb::reduce || verb == Verb::broadcast ||
         is_scan(verb);
}

constexpr bool reduces(Verb verb) {
  return verb == Verb::reduce_scatter || (has_one_part(verb) && verb != Verb::broadcast);
}

/// Whether finishing on one rank proves that every rank made the same call.
constexpr bool proves_agreement(Verb verb) {
  return !has_pairwise_sizes(verb) && verb != Verb::broadcast && verb != Verb::reduce &&
         !is_scan(verb);
}

std::string_view to_string(Verb verb);

/// Whether every enum is in range, as one read from the wire may not be.
bool is_well_formed(const Signature& signature);

/// "float32", or "12-byte struct of layout 0badcafe".
std::string describe_type(DType dtype, std::size_t struct_bytes, std::uint32_t layout);

/// "all_reduce(float32 x 4096, sum)". `peer` is the other rank of a send or receive.
std::string describe(const Signature& signature, int peer = -1);

}  // namespace hocket::detail
