#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "hocket/buffer.hpp"
#include "hocket/export.hpp"
#include "hocket/reduce_function.hpp"
#include "hocket/reduce_op.hpp"
#include "hocket/request.hpp"
#include "hocket/tensor.hpp"

namespace hocket {

namespace detail {
class Group;
struct CommunicatorAccess;
}  // namespace detail

/// One send of a batch.
struct Send {
  AsyncConstBuffer in;
  int to = 0;
  int tag = 0;
};

/// One receive of a batch.
struct Recv {
  Buffer out;
  int from = 0;
  int tag = 0;
};

/// A group of ranks, and the operations between them.
///
/// Every rank must make the same collective calls in the same order; calls that differ throw
/// `mismatch`. Calls may come from any thread and are ordered as they enter. Bad arguments throw
/// `invalid_argument` or `unsupported` before anything is sent or written, and the communicator
/// stays usable. Any other error poisons it: later calls throw the same error at once, and only
/// `shrink()` and `close()` remain useful.
///
/// Ranks are relative to this communicator. Where only the root uses an argument, the other ranks'
/// is ignored. Buffers must agree in dtype and number of elements. In reductions and broadcasts
/// their shapes must too, apart from dimensions of 1, unless one is flat.
///
/// The output of a call that only moves data may be `resized`. For `broadcast`, `all_gather` and
/// `all_to_all`, every rank or none must mark it so; the root of a broadcast only reads its own.
///
/// `broadcast` and a `sum` `all_reduce` also take a sparse tensor, which must have the same sizes,
/// dtype and number of sparse dimensions on every rank. It gets new `indices()` and `values()`,
/// coalesced after a sum, in every copy of its handle. The old ones are not written.
class HOCKET_API Communicator {
 public:
  Communicator(Communicator&&) noexcept = default;
  /// Closes the present group as the destructor would.
  Communicator& operator=(Communicator&& other) noexcept;
  /// Closes the group, and prints what `close()` would have thrown.
  ~Communicator();

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  /// The same among the group's ranks on this host.
  [[nodiscard]] int local_rank() const;
  [[nodiscard]] int local_size() const;
  /// This host's number, from 0 in the order of the hosts' lowest ranks.
  [[nodiscard]] int host() const;

  /// Replaces `data` on every rank with the reduction over all ranks.
  void all_reduce(Buffer data, ReduceOp op = ReduceOp::sum);
  /// Replaces `data` on `root` with the reduction over all ranks. The others' is unchanged.
  void reduce(Buffer data, int root, ReduceOp op = ReduceOp::sum);
  /// The same two with the result in `out`, and `in` kept, after a failure too.
  void all_reduce(ConstBuffer in, Buffer out, ReduceOp op = ReduceOp::sum);
  void reduce(ConstBuffer in, Buffer out, int root, ReduceOp op = ReduceOp::sum);
  /// Replaces `data` on rank i with the reduction over ranks 0 to i.
  void scan(Buffer data, ReduceOp op = ReduceOp::sum);
  /// The same over ranks 0 to i - 1. Rank 0 gets the identity of `op`, so there is no `avg`.
  void exclusive_scan(Buffer data, ReduceOp op = ReduceOp::sum);
  /// Copies `data` from `root` to every rank.
  void broadcast(Buffer data, int root);
  /// Copies rank i's `in` to part i of the root's `out`.
  void gather(ConstBuffer in, Buffers out, int root);
  /// Copies part i of the root's `in` to rank i's `out`.
  void scatter(ConstBuffers in, Buffer out, int root);
  /// Copies rank i's `in` to part i of every rank's `out`. `in` may be that part.
  void all_gather(ConstBuffer in, Buffers out);
  /// Reduces part i of every rank's `in` into rank i's `out`. `out` may be that part.
  void reduce_scatter(ConstBuffers in, Buffer out, ReduceOp op = ReduceOp::sum);
  /// Copies part j of rank i's `in` to part i of rank j's `out`, which may be its `in`.
  void all_to_all(ConstBuffers in, Buffers out);
  /// Returns once every rank has called it.
  void barrier();

  /// Sends `in` to rank `to`, which may be this one, under a tag of 0 or more. Up to 64 KiB returns
  /// without the receive while buffering lasts; a larger message may wait for it.
  void send(ConstBuffer in, int to, int tag = 0);
  /// Receives the oldest message with `tag`, or `any_tag`, from rank `from`, or `any_source`. A
  /// message of another dtype, or of another size unless `out` is `resized`, is a `mismatch`.
  Status recv(Buffer out, int from, int tag = 0);
  /// Like `send`, but always waits until a receive has matched it.
  void deliver(ConstBuffer in, int to, int tag = 0);
  /// Waits for the message that `recv` would take, and leaves it there.
  Status probe(int from, int tag = 0);
  /// The same, but empty if none has come yet.
  [[nodiscard]] std::optional<Status> try_probe(int from, int tag = 0);
  /// The same two for threads that share a tag: only a receive that is given the result gets it.
  [[nodiscard]] Claimed claim(int from, int tag = 0);
  [[nodiscard]] std::optional<Claimed> try_claim(int from, int tag = 0);
  Status recv(Buffer out, const Claimed& message);
  /// Starts sends and receives together, so that their order cannot deadlock, and waits for all. A
  /// send goes from a copy if it overlaps a receive. Receives may not overlap each other.
  void batch(const std::vector<std::variant<Send, Recv>>& transfers);

  // Each of these starts the operation of the same name and returns at once. Leave the buffers
  // alone until the request completes.

  Request all_reduce_async(Buffer data, ReduceOp op = ReduceOp::sum);
  Request reduce_async(Buffer data, int root, ReduceOp op = ReduceOp::sum);
  Request all_reduce_async(AsyncConstBuffer in, Buffer out, ReduceOp op = ReduceOp::sum);
  Request reduce_async(AsyncConstBuffer in, Buffer out, int root, ReduceOp op = ReduceOp::sum);
  Request scan_async(Buffer data, ReduceOp op = ReduceOp::sum);
  Request exclusive_scan_async(Buffer data, ReduceOp op = ReduceOp::sum);
  Request broadcast_async(Buffer data, int root);
  Request gather_async(AsyncConstBuffer in, Buffers out, int root);
  Request scatter_async(AsyncConstBuffers in, Buffer out, int root);
  Request all_gather_async(AsyncConstBuffer in, Buffers out);
  Request reduce_scatter_async(AsyncConstBuffers in, Buffer out, ReduceOp op = ReduceOp::sum);
  Request all_to_all_async(AsyncConstBuffers in, Buffers out);
  Request barrier_async();
  Request send_async(AsyncConstBuffer in, int to, int tag = 0);
  Request recv_async(Buffer out, int from, int tag = 0);
  Request recv_async(Buffer out, const Claimed& message);
  Request deliver_async(AsyncConstBuffer in, int to, int tag = 0);
  Request batch_async(const std::vector<std::variant<Send, Recv>>& transfers);

  // Each reduction, blocking or async, also takes a function of two values as its `op`, and then
  // takes structs too. See `ReduceFunction`. `exclusive_scan` leaves the data of rank 0 as it is.

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parts of names.
#define HOCKET_BY_FUNCTION(Result, suffix, Input, Inputs, is_async)                              \
  template <class Data, detail::FunctionFor<Data> Op>                                            \
  Result all_reduce##suffix(Data&& data, Op op) {                                                \
    return Result(reduce_by({Reducing::all_reduce, detail::erase_function<Data>(std::move(op)),  \
                             std::forward<Data>(data)},                                          \
                            is_async));                                                          \
  }                                                                                              \
  template <class Data, class Root, detail::FunctionFor<Data> Op>                                \
    requires(!detail::OutputAsRoot<Root, Data>)                                                  \
  Result reduce##suffix(Data&& data, Root&& root, Op op) {                                       \
    return Result(reduce_by({Reducing::reduce,                                                   \
                             detail::erase_function<Data>(std::move(op)),                        \
                             std::forward<Data>(data),                                           \
                             {},                                                                 \
                             static_cast<int>(root)},                                            \
                            is_async));                                                          \
  }                                                                                              \
  template <class Data, detail::FunctionFor<Data> Op>                                            \
  Result all_reduce##suffix(Input in, Data&& out, Op op) {                                       \
    return Result(reduce_by({Reducing::all_reduce, detail::erase_function<Data>(std::move(op)),  \
                             std::forward<Data>(out), ConstBuffers(in)},                         \
                            is_async));                                                          \
  }                                                                                              \
  template <class Data, detail::FunctionFor<Data> Op>                                            \
  Result reduce##suffix(Data&& in, Buffer out, int root, Op op) {                                \
    return Result(reduce_by({Reducing::reduce, detail::erase_function<Data>(std::move(op)), out, \
                             ConstBuffers(Input(std::forward<Data>(in))), root},                 \
                            is_async));                                                          \
  }                                                                                              \
  template <class Data, detail::FunctionFor<Data> Op>                                            \
  Result reduce_scatter##suffix(Inputs in, Data&& out, Op op) {                                  \
    return Result(                                                                               \
        reduce_by({Reducing::reduce_scatter, detail::erase_function<Data>(std::move(op)),        \
                   std::forward<Data>(out), ConstBuffers(in)},                                   \
                  is_async));                                                                    \
  }                                                                                              \
  template <class Data, detail::FunctionFor<Data> Op>                                            \
  Result scan##suffix(Data&& data, Op op) {                                                      \
    return Result(reduce_by(                                                                     \
        {Reducing::scan, detail::erase_function<Data>(std::move(op)), std::forward<Data>(data)}, \
        is_async));                                                                              \
  }                                                                                              \
  template <class Data, detail::FunctionFor<Data> Op>                                            \
  Result exclusive_scan##suffix(Data&& data, Op op) {                                            \
    return Result(                                                                               \
        reduce_by({Reducing::exclusive_scan, detail::erase_function<Data>(std::move(op)),        \
                   std::forward<Data>(data)},                                                    \
                  is_async));                                                                    \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  HOCKET_BY_FUNCTION(void, , ConstBuffer, ConstBuffers, false)
  HOCKET_BY_FUNCTION(Request, _async, AsyncConstBuffer, AsyncConstBuffers, true)
#undef HOCKET_BY_FUNCTION

  /// Collective. Ranks with the same `color` form a group, ordered by `key` and then by rank.
  /// Groups outlive their parent, fail apart from it and start with its timeout.
  [[nodiscard]] Communicator split(int color, int key = 0);
  /// A group of `ranks`, in that order. Only they call it, each with the same list. Calls
  /// with one list and `tag` meet in order, so threads need a tag each.
  [[nodiscard]] Communicator subgroup(const std::vector<int>& ranks, int tag = 0);
  /// Collective. A tensor of this rank's own that ranks on the same host can reach, so that
  /// collectives of this communicator use it, or any buffer inside it, without a staging copy.
  [[nodiscard]] Tensor shared_empty(const detail::Extents& sizes, DType dtype);

  /// How long an operation may go without progress before it throws `timeout`. Local to this rank.
  void set_timeout(std::chrono::nanoseconds timeout);
  /// Fails every present and later call with `aborted`, here and then on the other ranks. Prompt,
  /// repeatable and safe from any thread.
  void abort();
  /// Called by every survivor of a failure. Closes this communicator and returns one of the ranks
  /// that are left, in the old order. A healthy communicator is aborted first. All survivors get
  /// the same group; a rank that dies just after being counted is in it, and fails the next call.
  /// After a `grow()` that threw, the newcomers may be in it too.
  [[nodiscard]] Communicator shrink();
  /// One line of text that a newcomer uses as its init method. It stays good through shrinking and
  /// growing while any member that it names lives. Unless the job has a HOCKET_SECRET, whoever
  /// reads it can join. Local.
  [[nodiscard]] std::string invitation() const;
  /// Collective. How many processes wait to join, the same on every rank.
  [[nodiscard]] int newcomers();
  /// Collective. Closes this communicator as `shrink()` does, and returns one of the old ranks in
  /// order, followed by the newcomers that still answer. If it throws, call `shrink()`.
  [[nodiscard]] Communicator grow();
  /// Finishes pending work, within the timeout, and leaves the group. Throws an error that no call
  /// has reported yet. May be repeated.
  void close();

 private:
  // These only explain. They are private for the same reason as in `BasicBuffer`.
#define HOCKET_NEEDS_NUMBERS(name)                                                               \
  template <detail::Irreducible Data, class... Rest>                                             \
    requires(!(detail::FunctionFor<std::decay_t<Rest>, Data> || ...))                            \
  Request name(Data&& /*data*/, Rest&&... /*rest*/) {                                            \
    static_assert(!detail::Irreducible<Data>,                                                    \
                  "hocket can send structs and enums, but can only reduce numbers, unless `op` " \
                  "is a function of two of them");                                               \
    return {};                                                                                   \
  }
  HOCKET_NEEDS_NUMBERS(all_reduce)
  HOCKET_NEEDS_NUMBERS(all_reduce_async)
  HOCKET_NEEDS_NUMBERS(reduce)
  HOCKET_NEEDS_NUMBERS(reduce_async)
  HOCKET_NEEDS_NUMBERS(reduce_scatter)
  HOCKET_NEEDS_NUMBERS(reduce_scatter_async)
  HOCKET_NEEDS_NUMBERS(scan)
  HOCKET_NEEDS_NUMBERS(scan_async)
  HOCKET_NEEDS_NUMBERS(exclusive_scan)
  HOCKET_NEEDS_NUMBERS(exclusive_scan_async)
#undef HOCKET_NEEDS_NUMBERS
#define HOCKET_NEEDS_ROOT(name)                                                                \
  template <class Data, detail::OutputAsRoot<Data> Out, class Op = ReduceOp>                   \
    requires(std::is_same_v<Op, ReduceOp> || detail::FunctionFor<Op, Data>)                    \
  Request name(Data&& /*in*/, Out&& /*out*/, Op /*op*/ = {}) {                                 \
    static_assert(!detail::OutputAsRoot<Out, Data>,                                            \
                  "hocket needs a root: write reduce(in, out, root), or make the root const"); \
    return {};                                                                                 \
  }
  HOCKET_NEEDS_ROOT(reduce)
  HOCKET_NEEDS_ROOT(reduce_async)
#undef HOCKET_NEEDS_ROOT

  using Reducing = detail::Reducing;
  struct ByFunction {
    Reducing reducing;
    ReduceFunction function;
    Buffer out;
    std::optional<ConstBuffers> in{};
    int root = 0;
  };
  Request reduce_by(const ByFunction& call, bool is_async);

  friend struct detail::CommunicatorAccess;
  explicit Communicator(std::shared_ptr<detail::Group> group);
  [[nodiscard]] detail::Group& group() const;

  std::shared_ptr<detail::Group> group_;
};

}  // namespace hocket
