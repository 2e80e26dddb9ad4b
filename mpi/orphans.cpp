#include "orphans.hpp"

#include <list>
#include <thread>

#include "work.hpp"

namespace hocket::mpi {

namespace {

using Works = std::list<std::shared_ptr<Work>>;

struct Orphans {
  Works plain;
  std::size_t sweep_at = 0;
  std::mutex unpacking;  // Held throughout, or another thread could find the data half there.
  Works to_unpack;
};

auto& orphans = *new Orphans;  // Never destroyed, as MPI_Finalize may run during exit.

constinit std::atomic<MPI_Count> bytes_buffered = 0;

/// Finishes those that have ended, and waits for those that `must_go`.
void finish_some(Works& works, const std::function<bool(Work&)>& must_go) {
  const Reentry reentry;
  works.remove_if([&](const std::shared_ptr<Work>& work) {
    if (work->unfinished() != nullptr && !(must_go && must_go(*work))) {
      return false;
    }
    bytes_buffered -= work->buffered_bytes;
    if (work->comm != nullptr && !work->comm->has_failed) {
      enter("a freed request or MPI_Bsend", MPI_COMM_NULL,
            [&] { work->finish(MPI_STATUS_IGNORE); });
    }
    return true;
  });
}

void sweep(const std::function<bool(Work&)>& must_go = {}) {
  std::unique_lock lock(state_mutex);
  Works works = std::exchange(orphans.plain, {});
  lock.unlock();
  finish_some(works, must_go);
  lock.lock();
  orphans.plain.splice(orphans.plain.begin(), works);
  orphans.sweep_at = 2 * orphans.plain.size();
}

}  // namespace

void orphan(std::shared_ptr<Work> work) {
  bytes_buffered += work->buffered_bytes;
  const bool must_unpack = work->must_unpack();
  std::unique_lock lock(must_unpack ? orphans.unpacking : state_mutex);
  (must_unpack ? orphans.to_unpack : orphans.plain).push_back(std::move(work));
  if (must_unpack) {
    has_freed_receives = true;
  } else if (orphans.plain.size() > orphans.sweep_at) {
    lock.unlock();
    sweep();
  }
}

void unpack_freed_receives() {
  if (Reentry::depth == 0) {
    const std::lock_guard lock(orphans.unpacking);
    finish_some(orphans.to_unpack, {});
    has_freed_receives = !orphans.to_unpack.empty();
  }
}

void drain_buffered_to(MPI_Count bytes) {
  if (bytes_buffered > bytes) {
    sweep();
    sweep([&](Work& work) { return work.buffered_bytes > 0 && bytes_buffered > bytes; });
  }
}

void finish_orphans() {
  // A freed receive's message may still be on its way. Nothing can look at one that was forgotten.
  for (const std::shared_ptr<Ticket>& ticket : Table<Ticket>::all()) {
    if (ticket->work) {
      ticket->work->cancel();
      orphan(std::move(ticket->work));
    }
  }
  orphans.plain.splice(orphans.plain.end(), orphans.to_unpack);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  sweep([&](Work& work) {
    while (work.is_receive && work.unfinished() && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    work.cancel();
    return true;
  });
}

}  // namespace hocket::mpi
