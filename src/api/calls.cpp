#include "api/calls.hpp"

#include <algorithm>
#include <array>

#include "api/arguments.hpp"
#include "api/sparse.hpp"
#include "base/errors.hpp"
#include "kernels/reduce.hpp"

namespace hocket::detail {

namespace {

using Access = Arguments::Access;

void check_rank(Verb verb, std::string_view name, int rank, int size) {
  if (rank < 0 || rank >= size) [[unlikely]] {
    refuse("{}: `{}` is {}, expected a rank from 0 to {}", to_string(verb), name, rank, size - 1);
  }
}

[[noreturn, gnu::noinline]] void refuse_op(const Signature& signature) {
  if (signature.op > ReduceOp::bit_xor) {
    refuse("{}: `op` is {}, expected a ReduceOp", to_string(signature.verb),
           static_cast<int>(signature.op));
  }
  std::string choices;
  for (int index = 0; index <= static_cast<int>(ReduceOp::bit_xor); ++index) {
    if (const auto op = static_cast<ReduceOp>(index); find_reduce_kernel(signature.dtype, op)) {
      choices += fmt::format("{}{}", choices.empty() ? "expected one of " : ", ", to_string(op));
    }
  }
  fail(ErrorCode::unsupported, "{}: `op` is {}, which dtype {} does not have; {}",
       to_string(signature.verb), to_string(signature.op), to_string(signature.dtype),
       choices.empty() ? "it can be moved but not reduced" : choices);
}

void check_op(Verb verb, const Signature& signature) {
  const bool reduces =
      verb == Verb::all_reduce || verb == Verb::reduce || verb == Verb::reduce_scatter;
  if (reduces && (signature.op > ReduceOp::bit_xor ||
                  find_reduce_kernel(signature.dtype, signature.op) == nullptr)) [[unlikely]] {
    refuse_op(signature);
  }
}

/// The call's tensor if it is sparse and may be; otherwise null.
const Tensor* sparse_tensor_of(Verb verb, const Argument& data) {
  if (data.form != Argument::Form::tensor ||
      (verb != Verb::all_reduce && verb != Verb::broadcast)) {
    return nullptr;
  }
  const auto* tensor = static_cast<const Tensor*>(data.address);
  return tensor->layout() == Layout::sparse_coo ? tensor : nullptr;
}

/// The part that a rank hands to itself must fit.
void check_own_part(Verb verb, std::string_view name, const Parts& parts, int rank, int size,
                    std::string_view other_name, std::size_t expected) {
  if (parts.count(rank) == expected) [[likely]] {
    return;
  }
  if (parts.list.empty()) {
    refuse("{}: `{}` has {} elements, expected {}: {} for each of {} ranks, to match `{}`",
           to_string(verb), name, parts.first.count * size, expected * size, expected, size,
           other_name);
  }
  refuse("{}: tensor {} of `{}`, this rank's own, has {} elements, expected {} to match `{}`",
         to_string(verb), rank, name, parts.count(rank), expected, other_name);
}

bool is_uneven(const Parts& parts) {
  return !parts.list.empty() &&
         std::any_of(parts.list.begin(), parts.list.end(),
                     [&](const Block& part) { return part.count != parts.list.front().count; });
}

void set_count(Call& call) {
  const Parts& parts = call.per_rank_side();
  call.signature.count = parts.count(0);
  if (is_uneven(call.input) || is_uneven(call.output)) {
    call.signature.traits |= trait::uneven;
    call.signature.count = 0;
    for (const Block& part : parts.list) {
      call.signature.count += part.count;
    }
  }
}

/// Fills in the call's input and output.
void marshal_buffers(Verb verb, const Invocation& invocation, int rank, int size,
                     Arguments& arguments, Call& call) {
  const bool is_root = rank == invocation.root;
  if (verb == Verb::all_reduce || verb == Verb::reduce || verb == Verb::broadcast) {
    Access access = verb == Verb::all_reduce || is_root ? Access::read_write : Access::read;
    if (verb == Verb::broadcast) {
      access = is_root ? Access::read : Access::write;
    }
    call.input.first = call.output.first = arguments.one(invocation.out, "data", access);
    return;
  }

  const bool has_input = verb != Verb::scatter || is_root;
  const bool has_output = verb != Verb::gather || is_root;
  const bool many_in =
      verb == Verb::scatter || verb == Verb::reduce_scatter || verb == Verb::all_to_all;
  const bool many_out = !many_in || verb == Verb::all_to_all;
  // The side with one part goes first, since it says what size to expect of the other.
  std::optional<std::size_t> part;
  if (!many_in) {
    call.input.first = arguments.one(invocation.in, "in", Access::read);
    part = call.input.first.count;
  } else if (!many_out) {
    call.output.first = arguments.one(invocation.out, "out", Access::write);
    part = call.output.first.count;
  }
  if (has_input && many_in) {
    arguments.per_rank(invocation.in, "in", Access::read, size, part, call.input);
  }
  if (has_output && many_out) {
    arguments.per_rank(invocation.out, "out", Access::write, size, part, call.output);
  }
  if (!has_input || !has_output) {
    call.input.first = call.output.first = has_input ? call.input.first : call.output.first;
    return;
  }
  if (many_out) {
    check_own_part(verb, "out", call.output, rank, size, "in",
                   call.input.count(many_in ? rank : 0));
  } else {
    check_own_part(verb, "in", call.input, rank, size, "out", call.output.count(0));
  }
  arguments.separate(call.input, many_in ? size : 1, call.output, many_out ? size : 1, rank);
}

/// One copy for each verb, in which only the checks that it needs are left. Whatever is long and
/// called from here must be `noinline`, or it is compiled eight times.
template <Verb verb>
[[gnu::flatten]] void marshal_call(const Invocation& invocation, int rank, int size,
                                   Operation& operation) {
  Call& call = operation.call;
  check_rank(verb, "root", invocation.root, size);
  if (const Tensor* sparse = sparse_tensor_of(verb, invocation.out)) [[unlikely]] {
    call.signature.dtype = sparse->dtype();
    check_op(verb, call.signature);
    marshal_sparse(*sparse, rank, size, operation);
    return;
  }
  Arguments arguments(verb, operation);
  marshal_buffers(verb, invocation, rank, size, arguments, call);
  call.signature.dtype = arguments.dtype();
  call.device = arguments.device();
  set_count(call);
  check_op(verb, call.signature);
}

}  // namespace

void marshal_collective(const Invocation& invocation, int rank, int size, Operation& operation) {
  operation.call.signature = {
      .root = invocation.root, .verb = invocation.verb, .op = invocation.op};
  // In the order of Verb.
  static constexpr std::array marshallers{
      marshal_call<Verb::all_reduce>,     marshal_call<Verb::reduce>,
      marshal_call<Verb::broadcast>,      marshal_call<Verb::gather>,
      marshal_call<Verb::scatter>,        marshal_call<Verb::all_gather>,
      marshal_call<Verb::reduce_scatter>, marshal_call<Verb::all_to_all>};
  const Verb like = invocation.verb == Verb::split ? Verb::all_gather : invocation.verb;
  if (const auto index = static_cast<std::size_t>(like); index < marshallers.size()) {
    marshallers[index](invocation, rank, size, operation);
  }
}

[[gnu::flatten]] Transfer marshal_transfer(const TransferInvocation& invocation, int size,
                                           Operation& operation) {
  const auto& [verb, data, peer, tag] = invocation;
  const bool is_send = verb == Verb::send;
  if (is_send || peer != any_source) {
    check_rank(verb, is_send ? "to" : "from", peer, size);
  }
  if (tag < 0) [[unlikely]] {
    refuse("{}: `tag` is {}, expected 0 or more", to_string(verb), tag);
  }
  Arguments arguments(verb, operation);
  const Block block =
      is_send ? arguments.one(data, "in", Access::read) : arguments.one(data, "out", Access::write);
  return {{block.count, tag, verb, arguments.dtype()}, peer, block.data, arguments.device()};
}

}  // namespace hocket::detail
