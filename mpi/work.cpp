// An operation's life, with or without somebody to wait for it.

#include "work.hpp"

#include <list>

namespace hocket::mpi {

namespace {

using Works = std::list<std::unique_ptr<Work>>;

struct Orphans {
  Works works;
  std::size_t sweep_at = 0;
};

Orphans& orphans() {
  static auto* all = new Orphans;
  return *all;
}

constinit std::atomic<MPI_Count> bytes_buffered = 0;

/// Finishes the oldest orphan for as long as `must_go` says, and then any that have ended.
void sweep(const std::function<bool(Work&)>& must_go) {
  Works works;
  {
    const std::lock_guard lock(state_mutex);
    works.swap(orphans().works);
  }
  works.remove_if([&](const std::unique_ptr<Work>& work) {
    const bool must_unpack = work->must_unpack();
    const bool goes = must_go(*work) || work->unfinished() == nullptr;
    if (goes) {
      bytes_buffered -= work->buffered_bytes;
      orphans_to_unpack -= must_unpack ? 1 : 0;
      enter("a freed request or buffered send", MPI_COMM_NULL, [&] {
        if (work->comm != nullptr && !work->comm->has_failed) {
          work->finish(MPI_STATUS_IGNORE);
        }
      });
    }
    return goes;
  });
  const std::lock_guard lock(state_mutex);
  orphans().works.splice(orphans().works.begin(), works);
  orphans().sweep_at = 2 * orphans().works.size();
}

void sweep_ended() {
  sweep([](Work& /*work*/) { return false; });
}

}  // namespace

Bytes Work::allocate(MPI_Count bytes) {
  return array_of(scratch_.emplace_back(new std::byte[bytes]).get(), bytes);
}

Bytes Work::copy_of(const Region& region) {
  const Bytes packed = allocate(region.bytes);
  region.pack(packed);
  return packed;
}

Bytes Work::stage(const Region& region, bool is_read) {
  const Bytes packed = is_read ? copy_of(region) : allocate(region.bytes);
  staged_.push_back({region, packed, region.type->shared_from_this()});
  return packed;
}

void Work::set_timeout(std::optional<std::chrono::nanoseconds> timeout) {
  for (std::optional<Request>* each : {&request, &companion}) {
    if (*each) {
      (*each)->set_timeout(timeout);
    }
  }
}

Request* Work::unfinished() {
  if (request && !request->is_completed()) {
    return &*request;
  }
  return companion && !companion->is_completed() ? &*companion : nullptr;
}

void Work::cancel() {
  if (request && request->cancel()) {
    is_cancelled = true;
    request.reset();
    staged_.clear();
  }
}

void Work::refuse_type() const {
  throw Failure{
      MPI_ERR_TYPE,
      fmt::format("rank {} sent {} with tag {}, but rank {} receives {}", received.source,
                  to_string(received.dtype), received.tag, comm->rank, expected->labels.name),
      comm->shared_from_this()};
}

void Work::throw_failure(bool is_starting) {
  Failure failure = current_failure(comm);
  if (failure.error_class == MPI_ERR_NOT_SAME && is_receive &&
      failure.text.find("collective") == std::string::npos) {
    failure.error_class = MPI_ERR_TRUNCATE;
  }
  try {
    throw;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the library has counted the call.
  } catch (...) {
    // A collective that was refused here must still take its number, or the next would meet it.
    try {
      if (is_starting && is_collective_ && comm != nullptr) {
        comm->core.broadcast({}, -1);
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is refused, as meant.
    }
  }
  throw std::move(failure);
}

void Work::await() {
  try {
    for (std::optional<Request>* each : {&request, &companion}) {
      if (*each && !(*each)->wait_for(brief_wait)) {
        set_timeout(std::nullopt);
        (*each)->wait();
      }
    }
    received = request && is_receive ? request->wait() : received;
  } catch (...) {
    throw_failure(false);
  }
  for (const Staged& each : std::exchange(staged_, {})) {
    each.region.unpack(is_receive ? each.packed.first(received.bytes) : each.packed);
  }
  if (orphans_to_unpack > 0) {
    sweep_ended();
  }
}

void orphan(std::unique_ptr<Work> work) {
  bytes_buffered += work->buffered_bytes;
  orphans_to_unpack += work->must_unpack() ? 1 : 0;
  std::unique_lock lock(state_mutex);
  orphans().works.push_back(std::move(work));
  if (orphans().works.size() > orphans().sweep_at) {
    lock.unlock();
    sweep_ended();
  }
}

void drain_buffered_to(MPI_Count bytes) {
  if (bytes_buffered > bytes) {
    sweep_ended();
    sweep([&](Work& work) { return work.buffered_bytes > 0 && bytes_buffered > bytes; });
  }
}

void drop_leftover_work() {
  for (const std::shared_ptr<Ticket>& ticket : Table<Ticket>::all()) {
    if (ticket->work) {
      orphan(std::move(ticket->work));
    }
  }
  sweep([](Work& work) {
    work.cancel();
    return true;
  });
}

}  // namespace hocket::mpi
