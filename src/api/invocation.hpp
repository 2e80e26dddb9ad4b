#pragma once

#include "call/signature.hpp"
#include "hocket/buffer.hpp"
#include "hocket/reduce_function.hpp"
#include "hocket/request.hpp"

namespace hocket::detail {

/// Bindings have these for messages of their own. The negative ones above are the GPU layer's.
inline constexpr int lowest_private_tag = any_tag + 1;
inline constexpr int private_tags = 1 << 29;

/// A collective as the user wrote it. One that works in place has its buffer in `out`.
struct Invocation {
  Verb verb;
  Argument in;
  Argument out;
  int root = 0;
  ReduceOp op = ReduceOp::sum;
  bool is_out_of_place = false;              ///< Of a reduction that has both forms.
  const ReduceFunction* function = nullptr;  ///< In place of `op`.
};

/// A send, a receive or a probe as the user wrote it.
struct TransferInvocation {
  Verb verb;
  Argument data;
  int peer = 0;
  int tag = 0;
  Way way = Way::usual;
  bool has_private_tag = false;  ///< From `lowest_private_tag`, which `any_tag` leaves alone.
  std::uint64_t ticket = 0;
};

}  // namespace hocket::detail
