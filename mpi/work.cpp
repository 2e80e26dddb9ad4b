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
/// A program learns from another call that a receive which it freed has ended.
constinit std::atomic<int> orphans_to_unpack = 0;

/// Finishes the oldest orphan for as long as `must_go` says, and then any that have ended.
void sweep(const std::function<bool(Work&)>& must_go) {
  Works works;
  {
    const std::lock_guard lock(state_mutex);
    works.swap(orphans().works);
  }
  works.remove_if([&](const std::unique_ptr<Work>& work) {
    const bool goes = must_go(*work) || work->unfinished() == nullptr;
    if (goes) {
      bytes_buffered -= work->buffered_bytes;
      orphans_to_unpack -= work->must_unpack() ? 1 : 0;
      enter("a freed request or buffered send", MPI_COMM_NULL,
            [&] { work->finish(MPI_STATUS_IGNORE); });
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
  request.set_timeout(timeout);
  companion.set_timeout(timeout);
}

Request* Work::unfinished() {
  Request* first = request.is_completed() ? &companion : &request;
  return first == &companion && companion.is_completed() ? nullptr : first;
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

void Work::finish(MPI_Status* status) {
  try {
    constexpr std::chrono::milliseconds briefly(20);
    if (is_async && !is_cancelled && !(request.wait_for(briefly) && companion.wait_for(briefly))) {
      set_timeout(std::nullopt);
    }
    if (is_async && !is_cancelled) {
      const Status found = request.wait();
      received = is_receive ? found : received;
    }
    companion.wait();
    if (expected != nullptr && received.bytes > 0) {
      require(
          received.dtype == expected->sent_as || received.dtype == DType::uint8 ||
              expected->sent_as == DType::uint8,
          MPI_ERR_TYPE, "rank {} of the communicator sent {} with tag {}, but the receive is of {}",
          received.source, to_string(received.dtype), received.tag, expected->labels.name.c_str());
    }
  } catch (...) {
    throw_failure(false);
  }
  for (const Staged& each : std::exchange(staged_, {})) {
    each.region.unpack(is_receive ? each.packed.first(received.bytes) : each.packed);
  }
  write_status(received, is_cancelled, status);
  if (orphans_to_unpack.load(std::memory_order_relaxed) > 0) {
    sweep_ended();
  }
}

void write_status(const Status& found, bool is_cancelled, MPI_Status* status) {
  if (status != MPI_STATUS_IGNORE) {
    status->MPI_SOURCE = found.source;
    status->MPI_TAG = found.tag;
    set_bytes(*status, static_cast<MPI_Count>(found.bytes), is_cancelled);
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
    work.is_cancelled = work.request.cancel() || work.comm->has_failed;
    return true;
  });
}

}  // namespace hocket::mpi
