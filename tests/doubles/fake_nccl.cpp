#include "doubles/fake_nccl.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <optional>
#include <thread>
#include <utility>

#include "doubles/fake_kernel.hpp"

/// What a `ncclComm_t` points to.
struct ncclComm {  // NOLINT(readability-identifier-naming): nccl.h names it.
  enum class Phase { joining, idle, launching, finalizing, finalized };

  std::shared_ptr<hocket::test::FakeLink> link;
  int device = 0;
  bool is_blocking = false;
  Phase phase = Phase::joining;
  int polls_left = 0;
  ncclResult_t error = ncclSuccess;
  std::shared_ptr<hocket::test::FakeKernel> kernel;  ///< Not yet on its stream.
  int kind = 0;                                      ///< Of the connections that it needs.
  cudaStream_t stream = nullptr;
  std::mutex in_use;
};

namespace hocket::test {

namespace {

using Phase = ncclComm::Phase;

constexpr int polls_in_progress = 2;
constexpr int polls_while_joining = 50;

/// NCCL connects for each algorithm, and which it picks depends on the call.
enum Kind : std::uint8_t { for_messages, for_reductions, for_broadcasts, for_gathering };

FakeNccl* nccl = nullptr;
thread_local int group_depth = 0;
thread_local ncclComm_t grouped = nullptr;

/// A breach is a violation, and the communicator's error for good.
bool obeys(ncclComm_t comm, bool condition, std::string_view rule) {
  if (!condition) {
    nccl->cuda.report("NCCL needs that " + std::string(rule));
    comm->error = ncclInvalidUsage;
  }
  return condition;
}

std::unique_lock<std::mutex> enter(ncclComm_t comm) {
  std::unique_lock lock(comm->in_use, std::try_to_lock);
  obeys(comm, lock.owns_lock(), "one thread at a time is inside a communicator");
  return lock;
}

DType dtype_from(ncclDataType_t type) {
  constexpr std::array dtypes{DType::int8,    DType::uint8,   DType::int32,   DType::uint32,
                              DType::int64,   DType::uint64,  DType::float16, DType::float32,
                              DType::float64, DType::bfloat16};
  return dtypes.at(type);
}

ReduceOp op_from(ncclRedOp_t op) {
  constexpr std::array ops{ReduceOp::sum, ReduceOp::product, ReduceOp::max, ReduceOp::min,
                           ReduceOp::avg};
  return ops.at(op);
}

std::size_t bytes_of(std::size_t count, ncclDataType_t type) {
  return count * element_size(dtype_from(type));
}

const void* part_at(const void* data, int part, std::size_t bytes) {
  return static_cast<const std::byte*>(data) + (part * bytes);
}

void make_progress(ncclComm_t comm);

bool is_in_progress(ncclComm_t comm) {
  return comm->error == ncclSuccess && comm->phase != Phase::idle &&
         comm->phase != Phase::finalized;
}

/// Starts something that takes a while, and gives the result of the call that asked for it.
ncclResult_t begin(ncclComm_t comm, Phase phase) {
  comm->phase = phase;
  comm->polls_left = phase == Phase::joining ? polls_while_joining : polls_in_progress;
  while (comm->is_blocking && is_in_progress(comm)) {
    make_progress(comm);
    std::this_thread::yield();
  }
  return comm->is_blocking ? comm->error : ncclInProgress;
}

ncclResult_t group_start() {
  ++group_depth;
  ++nccl->open_groups;
  return ncclSuccess;
}

ncclResult_t group_end() {
  --nccl->open_groups;
  if (--group_depth > 0 || grouped == nullptr) {
    return ncclSuccess;
  }
  return begin(std::exchange(grouped, nullptr), Phase::launching);
}

/// Adds one call to the thread's group, or makes it a group of its own.
ncclResult_t add_call(ncclComm_t comm, cudaStream_t stream, ncclDataType_t type, int peer,
                      Kind kind, const std::function<void(FakeKernel&)>& describe) {
  const auto lock = enter(comm);
  group_start();
  if (obeys(comm, comm->phase == Phase::idle, "the last call is no longer in progress") &&
      obeys(comm, peer >= 0 && peer < comm->link->size, "a root or peer is a rank") &&
      obeys(comm, grouped == nullptr || (grouped == comm && comm->stream == stream),
            "a group has one communicator and one stream (as far as the double goes)")) {
    if (std::exchange(grouped, comm) == nullptr) {
      comm->kernel = std::make_shared<FakeKernel>(nccl->cuda, comm->link);
      comm->stream = stream;
      comm->kind = kind;
    }
    const std::size_t earlier = comm->kernel->uses().size();
    describe(*comm->kernel);
    for (const MemoryUse& use : std::span(comm->kernel->uses()).subspan(earlier)) {
      obeys(comm, nccl->cuda.memory().home_of(use.address) == comm->device,
            "buffers are on the communicator's GPU");
      obeys(comm, reinterpret_cast<std::uintptr_t>(use.address) % bytes_of(1, type) == 0,
            "elements are aligned");
    }
  }
  return group_end();
}

void put_on_stream(ncclComm_t comm) {
  const std::shared_ptr<FakeKernel> kernel = std::exchange(comm->kernel, nullptr);
  comm->error = nccl->next_error.exchange(ncclSuccess);
  if (comm->error != ncclSuccess || kernel->uses().empty()) {
    return;
  }
  ++comm->link->running_kernels;
  const auto step = [kernel, link = comm->link, earlier = nccl->kernels++] {
    if (nccl->is_about_to_abort) {
      link->fabric.skip_the_rest();
    }
    const bool is_held =
        nccl->is_about_to_abort || (nccl->runs_kernels_in_turn && nccl->ended_kernels < earlier);
    const bool has_ended = nccl->holds_kernels ? link->is_aborted.load()
                                               : (!is_held || link->is_aborted) && kernel->step();
    link->running_kernels -= has_ended ? 1 : 0;
    nccl->ended_kernels += has_ended ? 1 : 0;
    return has_ended;
  };
  nccl->cuda.enqueue({comm->device, comm->stream}, {step, kernel->uses()});
}

void make_progress(ncclComm_t comm) {
  const FakeFabric& fabric = comm->link->fabric;
  if (!fabric.is_open() || comm->link->has_lost_a_peer) {
    comm->error = ncclRemoteError;
  } else if (comm->polls_left > 0) {
    --comm->polls_left;
  } else if (comm->phase == Phase::joining && fabric.has_everyone()) {
    comm->phase = Phase::idle;
    comm->error = fabric.shares_a_gpu() ? ncclInvalidUsage : ncclSuccess;
  } else if (comm->phase == Phase::launching && comm->kernel->connect(comm->kind)) {
    comm->phase = Phase::idle;
    put_on_stream(comm);
  } else if (comm->phase == Phase::finalizing && comm->link->running_kernels == 0) {
    comm->phase = Phase::finalized;
  }
}

ncclResult_t get_async_error(ncclComm_t comm, ncclResult_t* state) {
  const auto lock = enter(comm);
  if (comm->error == ncclSuccess) {
    make_progress(comm);
  }
  *state = is_in_progress(comm) ? ncclInProgress : comm->error;
  return ncclSuccess;
}

ncclResult_t init_rank(ncclComm_t* result, int size, ncclUniqueId id, int rank,
                       ncclConfig_t* config) {
  FakeFabric::Address address{};
  std::memcpy(&address, id.internal, sizeof address);
  ncclComm_t comm = *result = new ncclComm;
  comm->device = nccl->cuda.current_device();
  // NOLINTNEXTLINE(modernize-make-shared): an aggregate that cannot be moved.
  comm->link.reset(new FakeLink{{address, rank, size, nccl->cuda.uuid(comm->device)}, rank, size});
  const char* overriding = std::getenv("NCCL_COMM_BLOCKING");
  comm->is_blocking = overriding != nullptr ? *overriding == '1' : config->blocking != 0;
  ++nccl->communicators;
  return begin(comm, Phase::joining);
}

ncclResult_t finalize(ncclComm_t comm) {
  const auto lock = enter(comm);
  obeys(comm, comm->phase == Phase::idle, "the last call is no longer in progress");
  return begin(comm, Phase::finalizing);
}

ncclResult_t release(ncclComm_t comm, std::atomic<int>& count) {
  enter(comm);
  comm->link->is_aborted = true;
  if (comm->link->fabric.is_open()) {
    if (comm->phase == Phase::joining) {
      comm->link->fabric.take_back_joining();
    }
    comm->link->fabric.leave();
  }
  while (nccl->holds_aborts) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  delete comm;
  ++count;
  return ncclSuccess;
}

ncclResult_t abort_communicator(ncclComm_t comm) {
  obeys(comm, !comm->is_blocking, "a communicator is non-blocking, to be safe to abort");
  return release(comm, nccl->aborts);
}

ncclResult_t destroy(ncclComm_t comm) {
  obeys(comm, comm->phase == Phase::finalized,
        "a communicator is finalized before it is destroyed");
  return release(comm, nccl->clean_closes);
}

/// Each rank sends every `owner` the part of `in` that is `stride` bytes times its rank along.
ncclResult_t add_reduction(const void* in, std::size_t stride, void* out, std::size_t count,
                           ncclDataType_t type, ncclRedOp_t op, std::optional<int> only_owner,
                           ncclComm_t comm, cudaStream_t stream) {
  return add_call(comm, stream, type, only_owner.value_or(0), for_reductions,
                  [&](FakeKernel& kernel) {
                    obeys(comm, type <= ncclUint64 || (op != ncclMin && op != ncclMax),
                          "min and max are of integers, since it lets a number win over NaN");
                    for (int owner = 0; owner < comm->link->size; ++owner) {
                      if (owner == only_owner.value_or(owner)) {
                        kernel.send(part_at(in, owner, stride), bytes_of(count, type), owner);
                        if (owner == comm->link->rank) {
                          kernel.receive_reduced(out, count, dtype_from(type), op_from(op));
                        }
                      }
                    }
                  });
}

ncclResult_t broadcast(const void* in, void* out, std::size_t count, ncclDataType_t type, int root,
                       ncclComm_t comm, cudaStream_t stream) {
  return add_call(comm, stream, type, root, for_broadcasts, [&](FakeKernel& kernel) {
    for (int to = 0; to < comm->link->size; ++to) {
      if (comm->link->rank == root && (to != root || in != out)) {
        kernel.send(in, bytes_of(count, type), to);
      }
    }
    if (comm->link->rank != root || in != out) {
      kernel.receive(out, bytes_of(count, type), root);
    }
  });
}

ncclResult_t all_gather(const void* in, void* out, std::size_t count, ncclDataType_t type,
                        ncclComm_t comm, cudaStream_t stream) {
  return add_call(comm, stream, type, 0, for_gathering, [&](FakeKernel& kernel) {
    const std::size_t bytes = bytes_of(count, type);
    for (int peer = 0; peer < comm->link->size; ++peer) {
      kernel.send(in, bytes, peer);
      kernel.receive(static_cast<std::byte*>(out) + (peer * bytes), bytes, peer);
    }
  });
}

const detail::NcclApi fake_api{
    .get_version =
        [](int* version) {
          *version = NCCL_VERSION_CODE;
          return ncclSuccess;
        },
    .get_error_string =
        [](ncclResult_t result) {
          return result == ncclInvalidUsage ? "invalid usage" : "the network broke";
        },
    .get_last_error = [](ncclComm_t) { return "as the double says"; },
    .get_unique_id =
        [](ncclUniqueId* id) {
          *id = nccl->make_id();
          return ncclSuccess;
        },
    .comm_init_rank_config = init_rank,
    .comm_get_async_error = get_async_error,
    .comm_finalize = finalize,
    .comm_destroy = destroy,
    .comm_abort = abort_communicator,
    .group_start = group_start,
    .group_end = group_end,
    .all_reduce =
        [](auto in, auto out, auto count, auto type, auto op, auto comm, auto stream) {
          return add_reduction(in, 0, out, count, type, op, {}, comm, stream);
        },
    .reduce =
        [](auto in, auto out, auto count, auto type, auto op, int root, auto comm, auto stream) {
          return add_reduction(in, 0, out, count, type, op, root, comm, stream);
        },
    .reduce_scatter =
        [](auto in, auto out, auto count, auto type, auto op, auto comm, auto stream) {
          return add_reduction(in, bytes_of(count, type), out, count, type, op, {}, comm, stream);
        },
    .broadcast = broadcast,
    .all_gather = all_gather,
    .send =
        [](auto in, auto count, auto type, int to, auto comm, auto stream) {
          return add_call(comm, stream, type, to, for_messages,
                          [&](FakeKernel& kernel) { kernel.send(in, bytes_of(count, type), to); });
        },
    .recv =
        [](auto out, auto count, auto type, int from, auto comm, auto stream) {
          return add_call(comm, stream, type, from, for_messages, [&](FakeKernel& kernel) {
            kernel.receive(out, bytes_of(count, type), from);
          });
        },
};

}  // namespace

FakeNccl::FakeNccl(FakeCuda& fake_cuda) : cuda(fake_cuda), loaded_{&fake_api, {}} {
  nccl = this;
  detail::replace_nccl(&loaded_);
}

FakeNccl::~FakeNccl() {
  EXPECT_TRUE(kernels == ended_kernels || cuda.has_trapped()) << "NCCL kernels were left running";
  EXPECT_EQ(communicators, aborts + clean_closes) << "NCCL communicators were leaked";
  EXPECT_EQ(open_groups, 0) << "a NCCL group was left open";
  detail::replace_nccl(nullptr);
  nccl = nullptr;
}

ncclUniqueId FakeNccl::make_id() {
  const std::scoped_lock lock(mutex_);
  const FakeFabric::Address address{getpid(), fabrics_.emplace_back(FakeFabric::create()).get()};
  ncclUniqueId id{};
  std::memcpy(id.internal, &address, sizeof address);
  return id;
}

}  // namespace hocket::test
