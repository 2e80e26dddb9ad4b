#include "api/keeper.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "api/bindings.hpp"
#include "api/group.hpp"
#include "base/errors.hpp"

// A copy is the number of its parts, their sizes, and then each part at a cache line's start.

namespace hocket::detail {

namespace {

/// With no rank gone and no copy made between them, more would only be a hang.
constexpr int most_setbacks_in_a_row = 3;

bool is_loss(const Error& error) {
  return error.code() == ErrorCode::peer_failed || error.code() == ErrorCode::timeout;
}

std::size_t to_next_line(std::size_t offset) { return (offset + 63) / 64 * 64; }

}  // namespace

bool Keeper::begin(Communicator& world) {
  Group& group = CommunicatorAccess::group_of(world);
  const std::shared_ptr<Mesh> mesh = group.heritage().job.mesh;
  mesh->note_healer(Mesh::Healer::elastic);
  return !mesh->participant().is_newcomer;
}

bool Keeper::have_all_finished(Communicator& world) {
  std::array<std::uint8_t, 7> like_no_call_of_the_programs{};
  try {
    world.all_reduce(like_no_call_of_the_programs, ReduceOp::bit_xor);
    return true;
  } catch (const Error& error) {
    // One that is only late has finished its steps, and nobody would do its other work again.
    if (!is_loss(error) || CommunicatorAccess::group_of(world).has_late_ranks()) {
      throw;
    }
    return false;
  }
}

void Keeper::end(Communicator& world) {
  try {
    world.close();
  } catch (const Error& error) {
    if (!is_loss(error)) {
      throw;
    }
  }
}

bool Keeper::has_lost_rank(Communicator& world, const Error* thrown) {
  try {
    if (thrown != nullptr && is_loss(*thrown)) {
      give_up(world, *thrown);  // Or the others would only see this rank abort.
    }
    check_healthy(world);
  } catch (const Error& error) {
    return is_loss(error);
  }
  return false;
}

void Keeper::keep(Communicator& world, std::span<const Bytes> parts) {
  std::vector<std::size_t> index{parts.size()};
  std::size_t size = sizeof(std::size_t) * (1 + parts.size());
  for (const Bytes part : parts) {
    size = to_next_line(size) + index.emplace_back(part.size());
  }
  copy_.resize(size);
  std::memcpy(copy_.data(), index.data(), sizeof(std::size_t) * index.size());
  const std::vector<Bytes> places = this->parts();
  for (std::size_t part = 0; part < parts.size(); ++part) {
    std::ranges::copy(parts[part], const_cast<std::byte*>(places[part].data()));
  }
  // Ranks may start from different states, and a step that is done again may end otherwise.
  held_ = {steps_, steps_ == 0 ? world.rank() : CommunicatorAccess::group_of(world).charter().id};
}

std::vector<Keeper::Bytes> Keeper::parts() const {
  const auto number_at = [&](std::size_t index) {
    std::size_t number = 0;
    std::memcpy(&number, &copy_[index * sizeof number], sizeof number);
    return number;
  };
  std::vector<Bytes> parts(number_at(0));
  std::size_t end = sizeof(std::size_t) * (1 + parts.size());
  for (std::size_t part = 0; part < parts.size(); ++part) {
    parts[part] = Bytes(copy_).subspan(to_next_line(end), number_at(1 + part));
    end = to_next_line(end) + parts[part].size();
  }
  return parts;
}

bool Keeper::hand_over(Communicator& world) {
  struct Holding {
    Label label;
    std::size_t size;
  };
  std::vector<Holding> all(world.size());
  world.all_gather(Holding{held_, copy_.size()}, all);
  const auto newest =
      std::ranges::max_element(all, {}, [](const Holding& each) { return each.label.steps; });
  if (newest->label.steps < 0) {
    return false;
  }
  const auto source = static_cast<int>(newest - all.begin());
  const auto lacks_it = [&](const Holding& each) { return each.label != newest->label; };
  const bool is_lacking = lacks_it(all[world.rank()]);
  const bool is_for_most = 2 * std::ranges::count_if(all, lacks_it) > world.size();
  // Apart from the copy, which a hand-over that breaks off must leave whole.
  std::vector<std::byte> arriving(
      world.rank() != source && (is_lacking || is_for_most) ? newest->size : 0);
  if (is_for_most) {
    world.broadcast(world.rank() == source ? copy_ : arriving, source);
  } else if (is_lacking) {
    world.recv(arriving, source);
  } else if (world.rank() == source) {
    std::vector<std::variant<Send, Recv>> sends;
    for (int rank = 0; rank < world.size(); ++rank) {
      if (lacks_it(all[rank])) {
        sends.emplace_back(Send{copy_, rank});
      }
    }
    world.batch(sends);
  }
  if (is_lacking) {
    copy_ = std::move(arriving);
    held_ = newest->label;
  }
  return is_lacking;
}

void Keeper::check_progress(Communicator& world) {
  const bool is_repeat = held_at_setback_ == held_ && size_at_setback_ == world.size();
  held_at_setback_ = held_;
  size_at_setback_ = world.size();
  setbacks_in_a_row_ = is_repeat ? setbacks_in_a_row_ + 1 : 1;
  if (setbacks_in_a_row_ >= most_setbacks_in_a_row) {
    check_healthy(world);
  }
}

Keeper::Outcome Keeper::regroup(Communicator& world, Occasion occasion) {
  const bool is_for_loss = occasion == Occasion::loss;
  Outcome outcome{.must_restore = is_for_loss};
  const auto move_to = [&](std::optional<Communicator> next) -> Communicator& {
    const std::scoped_lock lock(mutex_);
    outcome.world = std::move(next);
    return *(regrouping_ = outcome.world ? &*outcome.world : &world);
  };
  const std::shared_ptr<void> at_the_end(nullptr, [this](void*) {
    const std::scoped_lock lock(mutex_);
    regrouping_ = nullptr;
  });
  for (Communicator* present = &move_to({}); true; occasion = Occasion::loss) {
    if (occasion == Occasion::loss) {
      check_progress(*present);
      present = &move_to(present->shrink());
    }
    try {
      if (occasion == Occasion::newcomers) {
        present = &move_to(present->grow());
      }
      outcome.must_restore = hand_over(*present) || outcome.must_restore;
      break;
    } catch (const Error& error) {
      if (!is_loss(error)) {
        throw;
      }
    }
  }
  if (held_.steps < 0) {
    fail(ErrorCode::peer_failed,
         "the job's state is lost: every rank that had a whole copy has gone");
  }
  is_step_undone_ = is_for_loss && held_.steps <= steps_;
  steps_ = held_.steps;
  return outcome;
}

void Keeper::check_last_step_stands() const {
  if (is_step_undone_) {
    fail(ErrorCode::peer_failed,
         "the job was left just after a loss undid its last step; loop on the state, as in `while "
         "step < last`, and not with `break` or a counter of your own");
  }
}

void Keeper::interrupt() {
  const std::scoped_lock lock(mutex_);
  if (regrouping_ != nullptr) {
    regrouping_->abort();
    close_and_warn(*regrouping_, {});
  }
}

}  // namespace hocket::detail
