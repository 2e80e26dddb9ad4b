#include "kernels/crew.hpp"

#include <sched.h>

#include <algorithm>
#include <array>

#include "base/thread.hpp"

namespace hocket::detail {

namespace {

/// Longer than the gap between two pieces of a call, so that it wakes the crew once.
constexpr Duration stays_awake_for = std::chrono::microseconds(200);

/// Spins for about a microsecond, and then offers the core to whoever is awaited.
bool comes_true_soon(const auto& condition) {
  for (int spin = 0; spin < 64; ++spin) {
    if (condition()) {
      return true;
    }
    relax_processor();
  }
  sched_yield();
  return false;
}

}  // namespace

Crew::Crew(int threads) : seats_(std::clamp(threads, 1, most_threads) - 1) {
  threads_.reserve(seats_.size());
  try {
    for (Seat& seat : seats_) {
      threads_.push_back(start_helper_thread("hocket-crew", [this, &seat] {
        while (!dismissed_) {
          await_offer(seat);
          try_to_do(seat);
        }
      }));
    }
  } catch (...) {
    dismiss();
    throw;
  }
}

Crew& Crew::none() {
  static Crew& crew = *new Crew(1);  // Groups may outlive static objects.
  return crew;
}

void Crew::dismiss() {
  dismissed_ = true;
  wakeup_.notify();
  std::ranges::for_each(threads_, &std::thread::join);
}

void Crew::await_offer(const Seat& seat) {
  const auto is_wanted = [&] {
    return seat.state.load(std::memory_order_relaxed) == State::offered || dismissed_;
  };
  const TimePoint bedtime = Clock::now() + stays_awake_for;
  while (!comes_true_soon(is_wanted)) {
    if (Clock::now() >= bedtime) {
      if (const FutexEvent::Ticket ticket = wakeup_.arm(); !is_wanted()) {
        wakeup_.sleep(ticket, std::chrono::hours(1));
      }
      return;
    }
  }
}

bool Crew::try_to_do(Seat& seat) {
  if (State offered = State::offered; !seat.state.compare_exchange_strong(offered, State::taken)) {
    return false;
  }
  (*seat.task)(seat.first, seat.count);
  seat.state.store(State::idle, std::memory_order_release);
  return true;
}

void Crew::share_elements(std::size_t count, std::size_t element_bytes, const Task& task) {
  constexpr std::size_t whole_lines = 128;  // In elements of any size.
  share(count, count * element_bytes / least_share_bytes, whole_lines, task);
}

void Crew::share(std::size_t count, std::size_t most_shares, std::size_t unit, const Task& task) {
  const std::unique_lock lock(in_use_, std::try_to_lock);
  const std::size_t helpers = lock ? std::min(seats_.size(), most_shares - 1) : 0;
  const std::size_t each = count / (helpers + 1) / unit * unit;
  const std::span seats(seats_.data(), helpers);
  std::size_t first = 0;
  for (Seat& seat : seats) {
    seat.task = &task;
    seat.first = first;
    seat.count = each;
    seat.state.store(State::offered, std::memory_order_release);
    first += each;
  }
  wakeup_.notify();
  task(first, count - first);
  // A thread that has no core must not hold up the call, so what is not begun is taken back.
  const auto is_done = [](Seat& seat) {
    const State state = seat.state.load(std::memory_order_acquire);
    return state == State::idle || (state == State::offered && try_to_do(seat));
  };
  while (!comes_true_soon(
      [&] { return std::ranges::count_if(seats, is_done) == std::ssize(seats); })) {
  }
}

void Crew::copy_together(std::byte* to, const std::byte* from, std::size_t bytes, Stores stores) {
  const auto copy_share = [&](std::size_t first, std::size_t count) {
    copy_bytes(to + first, from + first, count, stores);
  };
  share_elements(bytes, 1, std::cref(copy_share));
}

void Crew::reduce_together(ReduceKernel kernel, DType dtype, ReduceOp op,
                           std::span<const Operand> operands, std::byte* out, std::size_t count,
                           int contributors) {
  const auto reduce_share = [&](std::size_t first, std::size_t length) {
    const auto offset = [&](bool partial) {
      return first * (partial ? partial_element_size(dtype, op) : element_size(dtype));
    };
    std::array<Operand, max_operands> shares{};
    std::ranges::transform(operands, shares.begin(), [&](Operand operand) {
      operand.data += offset(operand.partial);
      return operand;
    });
    kernel({shares.data(), operands.size()}, out + offset(contributors == unfinished), length,
           contributors);
  };
  share_elements(count, element_size(dtype), std::cref(reduce_share));
}

}  // namespace hocket::detail
