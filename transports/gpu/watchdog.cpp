#include "gpu/watchdog.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/thread.hpp"

namespace hocket::detail {

namespace {

constexpr Duration between_watchdog_looks = std::chrono::milliseconds(200);
/// An engine that is not stuck acts on bad news within this time.
constexpr Duration time_to_act = std::chrono::seconds(1);

}  // namespace

Watchdog::Watchdog(const GpuQueue& queue, Monitor& monitor)
    : queue_(queue), monitor_(monitor), timeout_(monitor.timeout()) {
  monitor_.take_omen();  // Old news, which the engine has read.
  thread_ = start_helper_thread("hocket-watchdog", [this] { keep_watch(); });
}

void Watchdog::watch(const std::shared_ptr<Clique>& clique) {
  const std::scoped_lock lock(mutex_);
  try {
    wards_.emplace_back(queue_.stream.device().index()).clique = clique;
  } catch (...) {
    clique->abort();  // It has no kernels yet.
    throw;
  }
}

void Watchdog::reassure() {
  timeout_.store(monitor_.timeout(), std::memory_order_relaxed);
  is_reassured_.store(true, std::memory_order_relaxed);
}

// Time is counted in looks, so that a stop of the whole process is not.
void Watchdog::keep_watch() {
  Duration away_for{};
  std::optional<Duration> since_omen;
  std::unique_lock lock(mutex_);
  while (!stopped_.wait_for(lock, between_watchdog_looks, [this] { return is_stopped_; })) {
    const bool is_away = !is_reassured_.exchange(false) && queue_.under_way > 0;
    away_for = is_away ? away_for + between_watchdog_looks : Duration::zero();
    if (monitor_.take_omen()) {
      since_omen = Duration::zero();
    } else if (since_omen) {
      *since_omen += between_watchdog_looks;
    }
    const bool is_failing = since_omen && *since_omen <= away_for + time_to_act;
    if (away_for >= time_to_act && (is_failing || away_for >= timeout_.load())) {
      has_struck_ = true;
      end_cliques(false);
      return;
    }
  }
}

void Watchdog::stop() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopped_ = true;
  }
  stopped_.notify_all();
  if (thread_.joinable()) {
    thread_.join();
  }
}

void Watchdog::end_cliques(bool is_clean) {
  if (!is_clean) {
    queue_.seals->break_the_rest();
  }
  for (Ward& ward : wards_) {
    if (ward.clique) {
      ward.closer.add([clique = std::exchange(ward.clique, nullptr), is_clean] {
        is_clean ? clique->close() : clique->abort();
      });
    }
  }
}

void Watchdog::end(bool is_clean) {
  stop();
  end_cliques(is_clean);
}

bool Watchdog::is_idle() const {
  return std::ranges::all_of(wards_, [](const Ward& ward) { return ward.closer.is_idle(); });
}

}  // namespace hocket::detail
