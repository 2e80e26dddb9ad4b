// Times our NCCL channel beside direct NCCL calls, and staging beside bare copies:
//
//   hocket run -n 2 gpu_timing nccl|staging [LARGEST_BYTES]
//
// Ours and the baseline take turns, and each figure is the median of its turns on rank 0.

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <numeric>

#include "base/errors.hpp"
#include "doubles/rank_gpu.hpp"
#include "support/job.hpp"
#include "tensor/gpu.hpp"

#ifdef HOCKET_HAS_NCCL
#include "gpu/nccl/api.hpp"
#endif

namespace hocket::test {
namespace {

using Action = std::function<void()>;

constexpr int turns = 7;
constexpr std::size_t bytes_per_turn = std::size_t{128} << 20U;

enum class Until : std::uint8_t { queued, finished };

/// Microseconds per call.
double time_turn(Communicator& world, int calls, const Action& action, Until until) {
  world.barrier();
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) {
    action();
  }
  if (until == Until::finished) {
    cuda::current_stream().synchronize();
  }
  const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
  cuda::current_stream().synchronize();
  world.barrier();  // Behind whatever the calls have left for the host to do.
  return taken.count() / calls;
}

void compare(Communicator& world, std::string_view name, const Tensor& data, const Action& ours,
             const Action& baseline, Until until = Until::finished) {
  const int calls = std::clamp(static_cast<int>(bytes_per_turn / data.nbytes()), 1, 8);
  std::array<std::vector<double>, 2> times;
  for (int turn = 0; turn <= turns; ++turn) {
    times[0].push_back(time_turn(world, calls, ours, until));
    times[1].push_back(time_turn(world, calls, baseline, until));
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
  for (const Tensor& data : tensors) {
    const Tensor pinned = cuda::pinned_empty(data.sizes(), data.dtype()).copy_(data);
    const auto one_copy = [&] { world.rank() == 0 ? data.copy_(pinned) : pinned.copy_(data); };
    const auto broadcast = [&] { world.broadcast(data, 1); };
    const auto all_reduce = [&] { world.all_reduce(data, ReduceOp::max); };
    compare(world, "broadcast | one pinned copy", data, broadcast, one_copy);
    compare(world, "broadcast | the same on CPU tensors", data, broadcast,
            [&] { world.broadcast(pinned, 1); });
    compare(world, "all_reduce | a pinned copy each way", data, all_reduce,
            [&] { data.copy_(pinned.copy_(data)); });
    compare(world, "all_reduce | the same on CPU tensors", data, all_reduce,
            [&] { world.all_reduce(pinned, ReduceOp::max); });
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
      check(api.all_reduce(data.data_ptr(), data.data_ptr(), data.numel(), ncclFloat32, ncclAvg,
                           comm, stream.native()));
    };
    const auto queued = [&] { world.all_reduce_async(data, ReduceOp::avg).wait_on(stream); };
    compare(world, "all_reduce, queued | direct NCCL", data, queued, direct);
    compare(world, "the host's time to queue it | direct NCCL", data, queued, direct,
            Until::queued);
    compare(
        world, "all_reduce, blocking | direct NCCL", data,
        [&] { world.all_reduce(data, ReduceOp::avg); },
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
  for (std::int64_t bytes = 4 << 10; bytes <= largest_bytes; bytes *= 16) {
    // Ordinary values, which `max` and `avg` keep so however often they are applied.
    std::vector<float> values(bytes / 4);
    std::iota(values.begin(), values.end(), static_cast<float>(world.rank()));
    tensors.push_back(
        Tensor::from_blob(values.data(), {bytes / 4}, DType::float32).to(DeviceType::cuda));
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
  const std::int64_t largest_bytes = count > 2 ? std::stoll(arguments[2]) : 256 << 20;
  if ((subject != "nccl" && subject != "staging") || largest_bytes < 4 << 10) {
    fmt::print(stderr, "usage: hocket run -n 2 gpu_timing nccl|staging [LARGEST_BYTES >= 4096]\n");
    return 2;
  }
  try {
    hocket::test::time_all(subject == "nccl", largest_bytes);
  } catch (const hocket::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
