#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/invocation.hpp"
#include "api/view.hpp"
#include "hocket/communicator.hpp"

// What another language needs to come in by the same door as C++. These are exported for the Python
// module, which is built with the library, and promise nothing to anyone else.

namespace hocket::detail {

struct Manner {
  /// How long the call may keep its thread. One that ends by then troubles no other thread.
  std::chrono::nanoseconds wait{};
  /// Unless zero, becomes part of a collective's identity: the call whose callback makes this one.
  std::uint64_t follows = 0;
  bool is_pickled = false;  ///< As does this.
};

HOCKET_API Request enter(Communicator& communicator, const Invocation& invocation, Manner manner);
HOCKET_API Request enter(Communicator& communicator, std::span<const TransferInvocation> transfers,
                         Manner manner);
/// Carries out a small transfer, unless that takes more than a moment. If empty, it did nothing.
HOCKET_API std::optional<Status> try_to_pass(Communicator& communicator,
                                             const TransferInvocation& transfer);
/// For a collective that was refused before it got here.
HOCKET_API void count_refused(Communicator& communicator, Verb verb);

/// Starts `newcomers()`, which leaves its result in `count`.
HOCKET_API Request count_newcomers(Communicator& communicator, const std::shared_ptr<int>& count);

/// Like `is_completed`, but takes no lock and does no work.
HOCKET_API bool has_ended(const Request& request);
HOCKET_API bool has_succeeded(const Request& request);
/// Whether `try_wait_on` has come to need no wait, within `limit`.
HOCKET_API bool await_launch(Request& request, std::chrono::nanoseconds limit);
/// Whether it goes through host memory, which ranks agree on however far each has got. Known once
/// `try_wait_on` has returned.
HOCKET_API bool is_staged(const Request& request);
/// Whether `cancel` has withdrawn it.
HOCKET_API bool is_cancelled(const Request& request);

/// Makes a message that has been received into host memory the oldest again. `send` has its source
/// for a peer.
HOCKET_API void put_back(Communicator& communicator, const TransferInvocation& send);

/// A steady clock that leaves out the time in which this process was suspended.
HOCKET_API std::chrono::nanoseconds time_awake();

/// Hands `visit` the positions of each two that overlap, the lower first, until it returns true.
HOCKET_API void visit_overlaps(std::span<const Argument> buffers,
                               const std::function<bool(std::size_t, std::size_t)>& visit);

/// Whether a call that has not ended has the `resized` output at this address.
HOCKET_API bool is_claimed(const void* output);

/// Fails the group of a call that this rank finds to have gone wrong.
HOCKET_API void give_up(Request& request, const Error& reason);
/// Fails the group, because this rank cannot go on with a call of several steps.
HOCKET_API void give_up(Communicator& communicator, const Error& reason);
/// Throws if the group has failed or closed.
HOCKET_API void check_healthy(Communicator& communicator);
/// Moves pending calls along, for a callback that keeps the group's thread from them.
HOCKET_API void work_for(Communicator& communicator, std::chrono::nanoseconds limit);
/// The same ranks again, for calls whose order among the group's own is not fixed. Local.
HOCKET_API Communicator make_twin(Communicator& communicator);

/// Closes the group as its destructor would, but within `limit`.
HOCKET_API void close_and_warn(Communicator& communicator, std::chrono::nanoseconds limit);
/// The same without a limit. After a moment it goes on in the background, since the program may be
/// on its way to a failing exit.
HOCKET_API void drop(Communicator communicator);
/// From now on pending work has memory that outlasts the program, so an exit with status 0 waits
/// for it.
HOCKET_API void finish_work_at_exit();
/// Does what exit does, for a process that is about to `_exit`, and returns the status to use.
HOCKET_API int close_all_before_exit(int status);

/// Names the process of `anchor`, a world of one that stays open, to those who `configure`.
HOCKET_API std::string handle_of(Communicator& anchor);
/// The group of these processes, in this order. Each passes the same, with an `epoch` that is new.
/// Waits, for the timeout of `anchor`, only for those that it has not met before.
HOCKET_API Communicator configure(Communicator& anchor, std::int64_t epoch,
                                  const std::vector<std::string>& handles);
/// Like `shrink`, but `excluded` take no part. It then holds all who were left out.
HOCKET_API Communicator shrink_without(Communicator& communicator, std::vector<int>& excluded);

/// Tells `hocket run` that this rank waits in another meeting, if that is of the whole job. A
/// negative `size` is the launcher's.
HOCKET_API void note_meeting(int size);
HOCKET_API bool invites_to_elastic_job(const std::string& init_method);

}  // namespace hocket::detail
