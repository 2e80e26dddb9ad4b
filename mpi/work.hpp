#pragma once

#include <functional>

#include "comm.hpp"
#include "datatype.hpp"

namespace hocket::mpi {

using Bytes = std::span<std::byte>;

/// One operation, blocking or not, with the packed copies of data that has gaps.
class Work {
 public:
  explicit Work(bool async) : is_async(async) {}

  Comm& on(MPI_Comm handle) {
    comm = &comm_at(handle);
    held_ = is_async ? comm->shared_from_this() : nullptr;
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
  Bytes copy_of(const Region& region);
  /// Room for those bytes, which reach `region` in `finish()`. If `is_read`, it starts with them.
  Bytes output(const Region& region, bool is_read = false) {
    return region.is_dense() ? region.dense_bytes() : stage(region, is_read);
  }

  void set_timeout(std::optional<std::chrono::nanoseconds> timeout);
  /// A request that has not ended, or null.
  Request* unfinished();
  /// Waits, unpacks and writes the status. May be repeated.
  void finish(MPI_Status* status);
  [[nodiscard]] bool must_unpack() const { return !staged_.empty(); }

 private:
  struct Staged {
    Region region;
    Bytes packed;
    std::shared_ptr<Datatype> held;
  };
  Bytes stage(const Region& region, bool is_read);
  Bytes allocate(MPI_Count bytes);
  [[noreturn]] void throw_failure(bool is_starting);

  // These come first, so that the requests end before what they use.
  std::shared_ptr<Comm> held_;
  std::vector<std::unique_ptr<std::byte[]>> scratch_;
  std::vector<Staged> staged_;
  bool is_collective_ = false;

 public:
  const bool is_async;
  Comm* comm = nullptr;
  Request request;
  Request companion;  ///< The send of a Sendrecv.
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

/// What an MPI_Request names.
struct Ticket : Object<Ticket> {
  static constexpr Kind kind{"request", MPI_REQUEST_NULL, MPI_ERR_REQUEST};
  Ticket() {}  // NOLINT(modernize-use-equals-default): the base's is private.
  std::vector<std::shared_ptr<void>> held;
  std::function<void(Work&)> step;  ///< If it is persistent.
  std::unique_ptr<Work> work;       ///< While it is active.
};

void write_status(const Status& found, bool is_cancelled, MPI_Status* status);
/// Lets `work` go on with nobody to wait for it.
void orphan(std::unique_ptr<Work> work);
/// Waits until the buffered sends that are left hold no more than `bytes`.
void drain_buffered_to(MPI_Count bytes);
void drop_leftover_work();

// The three forms of a call.

void perform(MPI_Status* status, const auto& step) {
  Work work(false);
  work.start(step);
  work.finish(status);
}

void begin(MPI_Request* request, const auto& step) {
  const auto ticket = std::make_shared<Ticket>();
  ticket->work = std::make_unique<Work>(true);
  ticket->work->start(step);
  *request = Table<Ticket>::give(ticket);
}

void persist(MPI_Request* request, std::vector<std::shared_ptr<void>> held,
             std::function<void(Work&)> step);

}  // namespace hocket::mpi
