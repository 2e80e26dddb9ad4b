// The members of Engine that take a small blocking call round the queue, while the group is healthy
// and has nothing else to do. They wait only briefly, and leave all that is unusual to the queue.

#include "engine/driving.hpp"

namespace hocket::detail {

bool Engine::has_clear_way() const {
  return !closing_ && monitor_.is_calm() && queue_.may_be_bypassed();
}

template <class Ended, class HowToIdle>
void Engine::linger(const Ended& has_ended, const HowToIdle& idling) {
  constexpr int most_yields = 8;
  queue_.guarded([&] {
    int spins = 0;
    int yields = 0;
    while (!has_ended() && !mutex_.is_wanted() && !inbox_.has_news()) {
      const Idling how = idling();
      if (spins < Patience::of_caller().spins_for(how)) {
        ++spins;
        relax_processor();
        continue;
      }
      const TimePoint now = Clock::now();
      if (how == Idling::spin || ++yields > most_yields || !yield_judge_.allows(now)) {
        return;
      }
      sched_yield();
      yield_judge_.note_yield(now, Clock::now());
    }
  });
}

template <class HandOver>
bool Engine::repeat(const PlainCall& plain, const HandOver& hand_over) {
  const Caller caller(*this);
  Routine* routine = has_clear_way() ? channel_.collectives->find_routine(plain) : nullptr;
  if (routine == nullptr) {
    return false;
  }
  monitor_.enter(routine->call());
  bool has_finished = false;
  linger([&] { return has_finished = routine->advance(); }, [&] { return routine->idling(); });
  if (has_finished) [[likely]] {
    monitor_.complete_through(routine->call().sequence);
  } else {
    hand_over(routine->call());
  }
  return true;
}

[[gnu::noinline]] void Engine::go_on_in_queue(Operation& operation, const Call& call,
                                              Duration wait) {
  operation.call = call;
  operation.waiters = 1;
  queue_.adopt(operation);
  drive([&] { return operation.is_complete(); }, Patience::of_caller(), wait);
  operation.waiters = 0;
}

bool Engine::try_to_repeat(const PlainCall& plain) {
  std::optional<Error> error;
  const bool is_repeated = repeat(plain, [&](const Call& call) {
    Operation operation;
    go_on_in_queue(operation, call, longest_wait);
    error = operation.error;
  });
  report(error);
  return is_repeated;
}

bool Engine::try_to_repeat(const PlainCall& plain, Duration wait,
                           std::shared_ptr<Operation>& rest) {
  return repeat(plain, [&](const Call& call) {
    rest = make_async();
    rest->keep_alive = rest;
    rest->holdings.borrows = true;
    go_on_in_queue(*rest, call, wait);
  });
}

bool Engine::try_to_pass(Transfer& transfer) {
  const Caller caller(*this);
  Attempt attempt = Attempt::unsuitable;
  if (has_clear_way()) {
    linger([&] { return (attempt = channel_.messages->attempt(transfer)) != Attempt::too_early; },
           [&] { return channel_.collectives->idling(); });
  }
  if (attempt == Attempt::done) {
    monitor_.enter(transfer);
  }
  return attempt == Attempt::done;
}

}  // namespace hocket::detail
