// Waiting for requests, testing them, and starting those that are persistent.

#include <algorithm>
#include <thread>

#include "work.hpp"

namespace hocket::mpi {

namespace {

using Handles = std::span<MPI_Request>;

/// Null for a request that is null or inactive.
Work* work_of(MPI_Request request) {
  return request != MPI_REQUEST_NULL ? Table<Ticket>::at(request).work.get() : nullptr;
}

bool is_active(MPI_Request request) { return work_of(request) != nullptr; }
bool is_pending(MPI_Request request) {
  return is_active(request) && work_of(request)->unfinished();
}
bool has_ended(MPI_Request request) { return is_active(request) && !is_pending(request); }

/// A program that polls must not keep the rank that it waits for off the core.
int polled(bool is_ready) {
  if (!is_ready) {
    std::this_thread::yield();
  }
  return is_ready;
}

void report(Work* work, MPI_Status* status) {
  if (work != nullptr) {
    work->finish(status);
  } else if (status != MPI_STATUS_IGNORE) {
    *status = {.MPI_SOURCE = MPI_ANY_SOURCE, .MPI_TAG = MPI_ANY_TAG};
  }
}

void complete(MPI_Request& request, MPI_Status* status) {
  // The handle stays good during the wait, for another thread's MPI_Cancel.
  const auto release = [&] {
    if (Ticket* ticket = Table<Ticket>::find(request)) {
      ticket->step ? ticket->work.reset() : Table<Ticket>::take_back(&request);
    }
  };
  try {
    report(work_of(request), status);
  } catch (const Failure&) {
    release();
    throw;
  }
  release();
}

/// Completes `request_at(0)` and so on. After a failure it waits for no more.
void complete_each(int count, const auto& request_at, MPI_Status* statuses) {
  const bool has_statuses = statuses != MPI_STATUSES_IGNORE && !array_of(statuses, count).empty();
  std::optional<Failure> first;
  for (int index = 0; index < count; ++index) {
    int code = MPI_ERR_PENDING;
    try {
      if (!first || !is_pending(request_at(index))) {
        complete(request_at(index), has_statuses ? &statuses[index] : MPI_STATUS_IGNORE);
        code = MPI_SUCCESS;
      }
    } catch (const Failure& failure) {
      code = code_of(failure);
      first = first.value_or(failure);
    }
    if (has_statuses) {
      statuses[index].MPI_ERROR = code;
    }
  }
  if (first) {
    throw Failure{MPI_ERR_IN_STATUS, first->text, first->comm};
  }
}

/// Returns once one has ended, or at once if none is active.
void await_any(Handles requests) {
  const auto set_timeouts = [&](std::optional<std::chrono::nanoseconds> timeout) {
    for (const MPI_Request request : requests) {
      if (is_active(request)) {
        work_of(request)->set_timeout(timeout);
      }
    }
  };
  bool is_timed = false;
  for (std::vector<Request*> pending;; pending.clear()) {
    for (const MPI_Request request : requests) {
      if (is_active(request)) {
        pending.push_back(work_of(request)->unfinished());
      }
    }
    if (pending.empty() || std::ranges::count(pending, nullptr) > 0) {
      if (is_timed) {
        set_timeouts(forever);
      }
      return;
    }
    try {
      // In turns, since it passes over a request that another thread has just cancelled.
      if (!wait_any_for(pending, brief_wait) && !std::exchange(is_timed, true)) {
        set_timeouts(std::nullopt);
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): finishing it throws again.
    }
  }
}

}  // namespace

void persist(MPI_Request* request, Held held, std::function<void(Work&)> step) {
  const auto ticket = std::make_shared<Ticket>();
  ticket->held = std::move(held);
  ticket->step = std::move(step);
  *request = Table<Ticket>::give(ticket);
}

void Start(MPI_Request* request) {
  Ticket& ticket = Table<Ticket>::at(*request);
  require(ticket.step && !ticket.work, MPI_ERR_REQUEST, "the request is active, or not persistent");
  auto work = std::make_shared<Work>(true);
  work->start(ticket.step);
  ticket.work = std::move(work);
}

void Startall(int count, MPI_Request* requests) {
  for (MPI_Request& request : array_of(requests, count)) {
    Start(&request);
  }
}

void Cancel(MPI_Request* request) {
  const std::shared_ptr<Work> work = Table<Ticket>::at(*request).work;
  require(work != nullptr, MPI_ERR_REQUEST, "the request is not active");
  work->cancel();
}

void Request_free(MPI_Request* request) {
  std::shared_ptr<Work> work = std::move(Table<Ticket>::at(*request).work);
  Table<Ticket>::take_back(request);
  if (work) {
    orphan(std::move(work));
  }
}

void Request_get_status(MPI_Request request, int* flag, MPI_Status* status) {
  *flag = polled(!is_pending(request));
  if (*flag) {
    report(work_of(request), status);
  }
}

void Wait(MPI_Request* request, MPI_Status* status) { complete(*request, status); }

void Test(MPI_Request* request, int* flag, MPI_Status* status) {
  *flag = polled(!is_pending(*request));
  if (*flag) {
    complete(*request, status);
  }
}

void Waitall(int count, MPI_Request* requests, MPI_Status* statuses) {
  const Handles all = array_of(requests, count);
  complete_each(count, [&](int index) -> MPI_Request& { return all[index]; }, statuses);
}

void Testall(int count, MPI_Request* requests, int* flag, MPI_Status* statuses) {
  *flag = polled(std::ranges::none_of(array_of(requests, count), is_pending));
  if (*flag) {
    Waitall(count, requests, statuses);
  }
}

void Testany(int count, MPI_Request* requests, int* index, int* flag, MPI_Status* status) {
  const Handles all = array_of(requests, count);
  const auto found = std::ranges::find_if(all, has_ended);
  *index = found != all.end() ? static_cast<int>(found - all.begin()) : MPI_UNDEFINED;
  *flag = polled(found != all.end() || std::ranges::none_of(all, is_active));
  if (*flag) {
    found != all.end() ? complete(*found, status) : report(nullptr, status);
  }
}

void Waitany(int count, MPI_Request* requests, int* index, MPI_Status* status) {
  const Handles all = array_of(requests, count);
  if (!std::ranges::any_of(all, has_ended)) {
    await_any(all);
  }
  int flag = 0;
  Testany(count, requests, index, &flag, status);
}

void Testsome(int count, MPI_Request* requests, int* ended, int* indices, MPI_Status* statuses) {
  *ended = std::ranges::any_of(array_of(requests, count), is_active) ? 0 : MPI_UNDEFINED;
  for (int index = 0; index < count; ++index) {
    if (has_ended(requests[index])) {
      array_of(indices, count)[(*ended)++] = index;
    }
  }
  if (polled(*ended != 0) && *ended > 0) {
    complete_each(
        *ended, [&](int index) -> MPI_Request& { return requests[indices[index]]; }, statuses);
  }
}

void Waitsome(int count, MPI_Request* requests, int* ended, int* indices, MPI_Status* statuses) {
  await_any(array_of(requests, count));
  Testsome(count, requests, ended, indices, statuses);
}

}  // namespace hocket::mpi

#include "entries/requests.inc"
