// Times our NCCL channel beside direct NCCL calls, and staging beside bare copies:
//
//   hocket run -n 2 gpu_timing nccl|staging [LARGEST_BYTES]
//
// Ours and the baseline take turns, and each figure is the median of its turns on rank 0.

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "base/errors.hpp"
#include "doubles/rank_gpu.hpp"
#include "support/job.hpp"
#include "tensor/gpu.hpp"

#ifdef HOCKET_HAS_NCCL
#include "nccl/api.hpp"
#endif

namespace hocket::test {
namespace {

using Action = std::function<void()>;

constexpr int turns = 5;
constexpr std::size_t bytes_per_turn = std::size_t{32} << 20U;

/// Microseconds per call, with the GPU's work included.
double time_turn(Communicator& world, int calls, const Action& action) {
  world.barrier();
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) {
    action();
  }
  cuda::current_stream().synchronize();
  const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
  world.barrier();  // Behind whatever the calls have left for the host to do.
  return taken.count() / calls;
}

void compare(Communicator& world, std::string_view name, const Tensor& data, const Action& ours,
             const Action& baseline) {
  const int calls = std::clamp(static_cast<int>(bytes_per_turn / data.nbytes()), 1, 8);
  std::array<std::vector<double>, 2> times;
  for (int turn = 0; turn <= turns; ++turn) {
    times[0].push_back(time_turn(world, calls, ours));
    times[1].push_back(time_turn(world, calls, baseline));
  }
  for (std::vector<double>& each : times) {
    each.erase(each.begin());  // The first turn connects and pins.
    std::ranges::sort(each);
  }
  const double own = times[0][turns / 2];
  const double base = times[1][turns / 2];
  if (world.rank() == 0) {
    fmt::print("{:<44} {:>10} {:>12.1f} {:>12.1f} {:>6.0f}%\n", name, data.nbytes(), own, base,
               100 * base / own);
    std::fflush(stdout);
  }
}

void time_staging(Communicator& world, const std::vector<Tensor>& tensors) {
  Communicator alone = world.subgroup({world.rank()});
  const Tensor pinned = cuda::pinned_empty(tensors.back().sizes(), DType::float32);
  const detail::StreamHandle stream = detail::handle_of(cuda::current_stream());
  for (const Tensor& data : tensors) {
    const auto copy = [&](const Tensor& to, const Tensor& from) {
      detail::cuda_runtime().copy_async(to.data_ptr(), from.data_ptr(), data.nbytes(), stream);
      detail::cuda_runtime().synchronize(stream);
    };
    const auto on_rank_zero = [&](const Action& action) {
      return world.rank() == 0 ? action : Action([] {});
    };
    compare(world, "one rank's all_reduce | copy down and up", data,
            on_rank_zero([&] { alone.all_reduce(data); }), on_rank_zero([&] {
              copy(pinned, data);
              copy(data, pinned);
            }));
    compare(
        world, "broadcast over shm | one copy", data, [&] { world.broadcast(data, 1); },
        on_rank_zero([&] { copy(data, pinned); }));
  }
}

#ifdef HOCKET_HAS_NCCL
void time_nccl(Communicator& world, const std::vector<Tensor>& tensors) {
  const detail::NcclApi& api = *detail::load_nccl().api;
  const auto check = [&](ncclResult_t result) {
    if (result != ncclSuccess) {
      detail::fail(ErrorCode::system, "NCCL reports: {}", api.get_error_string(result));
    }
  };
  ncclUniqueId id{};
  if (world.rank() == 0) {
    check(api.get_unique_id(&id));
  }
  world.broadcast(std::span(id.internal), 0);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  ncclComm_t comm = nullptr;
  check(api.comm_init_rank_config(&comm, world.size(), id, world.rank(), &config));

  const cuda::Stream stream = cuda::current_stream();
  for (const Tensor& data : tensors) {
    const auto direct = [&] {
      check(api.all_reduce(data.data_ptr(), data.data_ptr(), data.numel(), ncclFloat32, ncclSum,
                           comm, stream.native()));
    };
    compare(
        world, "all_reduce, queued | direct NCCL", data,
        [&] { world.all_reduce_async(data).wait_on(stream); }, direct);
    compare(
        world, "all_reduce, blocking | direct NCCL", data, [&] { world.all_reduce(data); },
        [&] {
          direct();
          stream.synchronize();
        });
  }
  check(api.comm_finalize(comm));
  check(api.comm_destroy(comm));
}
#else
void time_nccl(Communicator&, const std::vector<Tensor>&) {}  // `init` has refused by now.
#endif

void time_all(bool on_nccl, std::int64_t largest_bytes) {
  const RankGpu gpu(test_number("RANK", 0), test_number("WORLD_SIZE", 1));
  Communicator world = init({.channel = on_nccl ? "nccl" : "shm"});
  const cuda::StreamGuard guard{cuda::Stream()};
  std::vector<Tensor> tensors;
  for (std::int64_t bytes = 16 << 10; bytes <= largest_bytes; bytes *= 8) {
    tensors.push_back(Tensor::zeros({bytes / 4}, DType::float32, DeviceType::cuda));
  }
  if (world.rank() == 0) {
    if (RankGpu::is_doubled() || cuda::device_count() < world.size()) {
      fmt::print("The GPUs are {}, so these figures do not show what separate GPUs do.\n",
                 RankGpu::is_doubled() ? "doubles" : "shared");
    }
    fmt::print("{:<44} {:>10} {:>12} {:>12} {:>7}\n", "ours | baseline", "bytes", "ours, us",
               "baseline, us", "speed");
  }
  on_nccl ? time_nccl(world, tensors) : time_staging(world, tensors);
}

}  // namespace
}  // namespace hocket::test

int main(int count, char** arguments) {
  const std::string_view subject = count > 1 ? arguments[1] : "";
  const std::int64_t largest_bytes = count > 2 ? std::atoll(arguments[2]) : 64 << 20;
  if ((subject != "nccl" && subject != "staging") || largest_bytes < 16 << 10) {
    fmt::print(stderr, "usage: hocket run -n 2 gpu_timing nccl|staging [LARGEST_BYTES >= 16384]\n");
    return 2;
  }
  try {
    hocket::test::time_all(subject == "nccl", largest_bytes);
  } catch (const hocket::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
