#include "api/calls.hpp"

#include <array>

#include "api/arguments.hpp"
#include "api/by_function.hpp"
#include "api/resized.hpp"
#include "api/shapes.hpp"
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
  if (verb == Verb::exclusive_scan && signature.op == ReduceOp::avg) {
    fail(ErrorCode::unsupported, "exclusive_scan: `op` is avg, which has no value for rank 0");
  }
  if (reduces(verb) && (signature.op > ReduceOp::bit_xor ||
                        find_reduce_kernel(signature.dtype, signature.op) == nullptr))
      [[unlikely]] {
    refuse_op(signature);
  }
}

/// The call's tensor if it is sparse and may be; otherwise null.
const Tensor* sparse_tensor_of(Verb verb, const Invocation& invocation) {
  const Argument& data = invocation.out;
  if (data.form != Argument::Form::tensor || invocation.is_out_of_place ||
      invocation.function != nullptr || (verb != Verb::all_reduce && verb != Verb::broadcast)) {
    return nullptr;
  }
  const auto* tensor = static_cast<const Tensor*>(data.address);
  return tensor->layout() == Layout::sparse_coo ? tensor : nullptr;
}

/// The part that a rank hands to itself must fit.
void check_own_part(Verb verb, const Arguments& arguments, std::string_view name,
                    const Parts& parts, int rank, int size, std::string_view other_name,
                    std::size_t expected) {
  if (parts.count(rank) == expected) [[likely]] {
    return;
  }
  const std::size_t own = arguments.items_in(parts.count(rank));
  expected = arguments.items_in(expected);
  if (parts.list.empty()) {
    refuse("{}: `{}` has {} elements, expected {}: {} for each of {} ranks, to match `{}`",
           to_string(verb), name, own * size, expected * size, expected, size, other_name);
  }
  refuse("{}: part {} of `{}`, this rank's own, has {} elements, expected {} to match `{}`",
         to_string(verb), rank, name, own, expected, other_name);
}

[[gnu::noinline]] void marshal_apart(const Invocation& invocation, bool has_output,
                                     Arguments& arguments, Call& call) {
  call.input.first = call.output.first = arguments.one(invocation.in, "in", Access::read);
  if (!has_output) {
    return;
  }
  call.output.first = arguments.one(invocation.out, "out", Access::write);
  if (call.output.first.count != call.input.first.count) {
    refuse("{}: `out` has {} elements, expected {} to match `in`", to_string(invocation.verb),
           call.output.first.count, call.input.first.count);
  }
  if (const Dims in(sizes_of(invocation.in)), out(sizes_of(invocation.out));
      shapes_clash(in.digest, out.digest)) {
    refuse("{}: `out` is{}, expected flat or{} to match `in`", to_string(invocation.verb),
           describe(out), describe(in));
  }
  arguments.separate(call.input, 1, call.output, 1, 0);
}

/// For a call that only moves data, into an output that this rank uses and that is `resized`.
[[gnu::noinline]] void marshal_resized(const Invocation& invocation, int rank, int size,
                                       Operation& operation) {
  const auto& [verb, in, out, root, op, is_out_of_place, function] = invocation;
  Call& call = operation.call;
  Arguments arguments(verb, operation);
  int input_parts = 0;
  if (verb == Verb::gather || verb == Verb::all_gather) {
    call.input.first = arguments.one(in, "in", Access::read);
    input_parts = 1;
  } else if (verb == Verb::all_to_all || (verb == Verb::scatter && rank == root)) {
    arguments.per_rank(in, "in", Access::read, size, std::nullopt, call.input);
    input_parts = size;
  }
  if (verb == Verb::broadcast && rank == root) {
    call.input.first = call.output.first =
        arguments.one(out.table->part(out.address, 0), "data", Access::read);
  } else {
    call.resizer =
        arguments.resized(out, verb == Verb::broadcast ? "data" : "out", call.input, input_parts);
  }
  arguments.set_kind_of(call.signature);
  call.device = arguments.device();
  if (verb != Verb::gather && verb != Verb::scatter) {
    swap_sizes_first(operation, rank, size);
  }
}

/// Fills in the call's input and output.
void marshal_buffers(Verb verb, const Invocation& invocation, int rank, int size,
                     Arguments& arguments, Call& call) {
  const bool is_root = rank == invocation.root;
  if (has_one_part(verb) && invocation.is_out_of_place) {
    marshal_apart(invocation, verb == Verb::all_reduce || is_root, arguments, call);
    return;
  }
  if (has_one_part(verb)) {
    Access access = verb != Verb::reduce || is_root ? Access::read_write : Access::read;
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
    check_own_part(verb, arguments, "out", call.output, rank, size, "in",
                   call.input.count(many_in ? rank : 0));
  } else {
    check_own_part(verb, arguments, "in", call.input, rank, size, "out", call.output.count(0));
  }
  arguments.separate(call.input, many_in ? size : 1, call.output, many_out ? size : 1, rank);
}

/// One copy for each verb, in which only the checks that it needs are left. Whatever is long and
/// called from here must be `noinline`, or it is compiled for each.
template <Verb verb>
[[gnu::flatten]] void marshal_call(const Invocation& invocation, int rank, int size,
                                   Operation& operation) {
  Call& call = operation.call;
  check_rank(verb, "root", invocation.root, size);
  if (const Tensor* sparse = sparse_tensor_of(verb, invocation)) [[unlikely]] {
    call.signature.dtype = sparse->dtype();
    check_op(verb, call.signature);
    marshal_sparse(*sparse, rank, size, operation);
    return;
  }
  if (!reduces(verb) && invocation.out.form == Argument::Form::resized &&
      (verb != Verb::gather || rank == invocation.root)) [[unlikely]] {
    marshal_resized(invocation, rank, size, operation);
    return;
  }
  Arguments arguments(verb, operation);
  marshal_buffers(verb, invocation, rank, size, arguments, call);
  arguments.set_kind_of(call.signature);
  call.device = arguments.device();
  call.count_parts();
  find_dims(invocation, call.dims);
  if (reduces(verb) && invocation.function != nullptr) [[unlikely]] {
    reduce_by_function(*invocation.function, rank, size, operation);
  } else {
    check_op(verb, call.signature);
  }
}

}  // namespace

void marshal_collective(const Invocation& invocation, int rank, int size, Operation& operation) {
  operation.call.signature = {
      .root = invocation.root,
      .verb = invocation.verb,
      .op = invocation.op,
      .traits = invocation.function != nullptr ? trait::by_function : std::uint8_t()};
  // In the order of Verb.
  static constexpr std::array marshallers{
      marshal_call<Verb::all_reduce>,     marshal_call<Verb::reduce>,
      marshal_call<Verb::broadcast>,      marshal_call<Verb::gather>,
      marshal_call<Verb::scatter>,        marshal_call<Verb::all_gather>,
      marshal_call<Verb::reduce_scatter>, marshal_call<Verb::all_to_all>,
      marshal_call<Verb::scan>,           marshal_call<Verb::exclusive_scan>};
  if (invocation.verb == Verb::newcomers) [[unlikely]] {
    operation.call.signature.verb = Verb::all_reduce;
    marshallers.front()(invocation, rank, size, operation);
    operation.call.signature.traits |= trait::census;
    return;
  }
  const Verb like = invocation.verb == Verb::split ? Verb::all_gather : invocation.verb;
  if (const auto index = static_cast<std::size_t>(like); index < marshallers.size()) {
    marshallers[index](invocation, rank, size, operation);
  }
}

[[gnu::flatten]] Transfer marshal_transfer(const TransferInvocation& invocation, int size,
                                           Operation& operation) {
  const auto& [verb, data, peer, tag, way, has_private_tag, ticket] = invocation;
  const bool is_send = verb == Verb::send;
  if (is_send || peer != any_source) {
    check_rank(verb, is_send ? "to" : "from", peer, size);
  }
  if (tag < 0 && (is_send || tag != any_tag) && !has_private_tag) [[unlikely]] {
    refuse("{}: `tag` is {}, expected 0 or more", to_string(verb),
           tag == any_tag ? "any_tag" : std::to_string(tag));
  }
  Arguments arguments(verb, operation);
  Transfer transfer{
      .signature = {.root = tag, .verb = verb}, .peer = peer, .way = way, .ticket = ticket};
  if (verb == Verb::probe) [[unlikely]] {
    return transfer;
  }
  if (!is_send && data.form == Argument::Form::resized) {
    Parts no_input;
    transfer.resizer = arguments.resized(data, "out", no_input, 0);
    transfer.signature.traits = trait::resized;
  } else {
    transfer.fit = is_send ? Argument::Fit::exact : data.fit;
    const Access written =
        transfer.fit == Argument::Fit::exact ? Access::write : Access::read_write;
    const Block block =
        is_send ? arguments.one(data, "in", Access::read) : arguments.one(data, "out", written);
    transfer.data = block.data;
    transfer.signature.count = block.count;
  }
  arguments.set_kind_of(transfer.signature);
  transfer.device = arguments.device();
  if (transfer.device != Device() &&
      (transfer.fit != Argument::Fit::exact || way != Way::usual || ticket != 0)) [[unlikely]] {
    fail(ErrorCode::unsupported, "{}: deliver, at_most and claim take no data on {}",
         to_string(verb), to_string(transfer.device));
  }
  return transfer;
}

}  // namespace hocket::detail
