#include "cli/stopwatch.hpp"

#include "base/clock.hpp"

namespace hocket::cli {

double seconds_per_call(Communicator& group, const std::function<void()>& call,
                        std::optional<int> iterations) {
  constexpr double long_enough = 0.02;
  for (std::int64_t calls = iterations.value_or(4);; calls *= 4) {
    group.barrier();
    const detail::TimePoint start = detail::Clock::now();
    for (std::int64_t done = 0; done < calls; ++done) {
      call();
    }
    double seconds = std::chrono::duration<double>(detail::Clock::now() - start).count();
    group.all_reduce(seconds, ReduceOp::max);
    if (iterations || seconds >= long_enough) {
      return seconds / static_cast<double>(calls);
    }
  }
}

}  // namespace hocket::cli
