#pragma once

#include <functional>

#include "comm.hpp"
#include "datatype.hpp"
#include "orphans.hpp"

namespace hocket::mpi {

using Bytes = std::span<std::byte>;

/// A wait that lasts longer gets the communicator's timeout. Setting it every time would be slow.
inline constexpr std::chrono::milliseconds brief_wait(20);

inline void write_status(const Status& found, bool is_cancelled, MPI_Status* status) {
  if (status != MPI_STATUS_IGNORE) {
    status->MPI_SOURCE = found.source;
    status->MPI_TAG = found.tag;
    set_bytes(*status, static_cast<MPI_Count>(found.bytes), is_cancelled);
  }
}

/// One operation, blocking or not, with the packed copies of data that has gaps.
class Work {
 public:
  explicit Work(bool async) : is_async(async) {}

  Comm& on(MPI_Comm handle) {
    comm = &comm_at(handle);
    if (!comm->is_predefined) {
      held_ = comm->shared_from_this();
    }
    return *comm;
  }
  Comm& collective_on(MPI_Comm handle) {
    is_collective_ = true;
    return on(handle);
  }
  bool is_root(MPI_Comm handle, int root) {
    require_index(root, collective_on(handle).size, MPI_ERR_ROOT, "`root`");
    return root == comm->rank;
  }
  /// Runs `step`, which starts the operation.
  void start(const auto& step) {
    try {
      step(*this);
    } catch (...) {
      throw_failure(true);
    }
    if (is_async) {
      set_timeout(forever);
    }
  }

  /// The bytes of `region` in order, for the library to read.
  Bytes input(const Region& region) {
    return region.is_dense() ? region.dense_bytes() : copy_of(region);
  }
  [[gnu::noinline]] Bytes copy_of(const Region& region);
  /// Room for those bytes, which reach `region` in `finish()`. If `is_read`, it starts with them.
  Bytes output(const Region& region, bool is_read = false) {
    return region.is_dense() ? region.dense_bytes() : stage(region, is_read);
  }

  void set_timeout(std::optional<std::chrono::nanoseconds> timeout);
  /// Safe while another thread waits.
  bool cancel() { return request && request->cancel(); }
  /// A request that has not ended, or null.
  Request* unfinished();
  /// Waits, unpacks and writes the status. May be repeated.
  void finish(MPI_Status* status) {
    if (request || companion || must_unpack()) {
      await();
    }
    if (!is_of_expected_type()) [[unlikely]] {
      refuse_type();
    }
    write_status(received, is_cancelled, status);
  }
  [[nodiscard]] bool must_unpack() const { return !staged_.empty(); }

 private:
  struct Staged {
    Region region;
    Bytes packed;
    std::shared_ptr<Datatype> held;
  };
  [[gnu::noinline]] Bytes stage(const Region& region, bool is_read);
  Bytes allocate(MPI_Count bytes);
  [[gnu::noinline]] void await();
  [[nodiscard]] bool is_of_expected_type() const {
    return expected == nullptr || received.dtype == expected->sent_as || received.bytes == 0 ||
           received.dtype == DType::uint8 || expected->sent_as == DType::uint8;
  }
  [[noreturn]] void refuse_type() const;
  [[noreturn, gnu::noinline]] void throw_failure(bool is_starting);

  // These come first, so that the requests end before what they use.
  std::shared_ptr<Comm> held_;
  std::vector<std::unique_ptr<std::byte[]>> scratch_;
  std::vector<Staged> staged_;
  bool is_collective_ = false;

 public:
  const bool is_async;
  Comm* comm = nullptr;
  std::optional<Request> request;
  std::optional<Request> companion;  ///< The send of a Sendrecv.
  Status received{.source = MPI_ANY_SOURCE, .tag = MPI_ANY_TAG};
  bool is_receive = false;
  const Datatype* expected = nullptr;  ///< What a receive is of, if of one predefined type.
  bool is_cancelled = false;
  MPI_Count buffered_bytes = 0;
};

/// Calls the communicator's member `name`, or its async twin, as `work` needs.
#define HOCKET_RUN(name, ...)                                                     \
  (work.is_async ? void(work.request = work.comm->core.name##_async(__VA_ARGS__)) \
                 : work.comm->core.name(__VA_ARGS__))

/// A barrier that meets only another of the same name, by which errors show it.
Request meet(Communicator& core, const std::string& name);

/// What a persistent request needs after the program has freed it.
struct Held {
  /// A copy of an array with an item for each rank. Any that name datatypes keep those.
  template <class T>
  const T* copy(const T* items, MPI_Comm comm, bool is_used) {
    const std::span all = array_of(items, is_used ? comm_at(comm).size : 0);
    for (const T item : all) {
      objects.push_back(Table<Datatype>::hold(static_cast<int>(item)));
    }
    const auto kept = std::make_shared<std::vector<T>>(all.begin(), all.end());
    objects.push_back(kept);
    return kept->data();
  }
  /// Ranks may start persistent collectives in any order, so each has a communicator to itself.
  MPI_Comm own_copy_of(MPI_Comm comm);

  std::vector<std::shared_ptr<void>> objects;
};

/// What an MPI_Request names.
struct Ticket : Object<Ticket> {
  static constexpr Kind kind{"request", MPI_REQUEST_NULL, MPI_ERR_REQUEST};
  Ticket() {}  // NOLINT(modernize-use-equals-default): the base's is private.
  Held held;
  std::function<void(Work&)> step;  ///< If it is persistent.
  std::shared_ptr<Work> work;       ///< While it is active.
};

/// What every entry point runs its function in. A handler may throw through it.
int enter(const char* call, MPI_Comm comm, const auto& body) {
  try {
    body();
    if (has_freed_receives) [[unlikely]] {
      unpack_freed_receives();
    }
    return MPI_SUCCESS;
  } catch (...) {
    return handle_failure(call, comm);
  }
}

// The three forms of a call.

void perform(MPI_Status* status, const auto& step) {
  Work work(false);
  work.start(step);
  work.finish(status);
}

void begin(MPI_Request* request, const auto& step) {
  const auto ticket = std::make_shared<Ticket>();
  ticket->work = std::make_shared<Work>(true);
  ticket->work->start(step);
  *request = Table<Ticket>::give(ticket);
}

void persist(MPI_Request* request, Held held, std::function<void(Work&)> step);

}  // namespace hocket::mpi
