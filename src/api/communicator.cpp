// The members of Communicator that make subgroups, and change and end groups.

#include "hocket/communicator.hpp"

#include <algorithm>
#include <array>
#include <exception>
#include <utility>

#include "api/close_at_exit.hpp"
#include "api/entry.hpp"
#include "api/group.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"

namespace hocket {

using detail::Verb;

Communicator::Communicator(std::shared_ptr<detail::Group> group) : group_(std::move(group)) {
  detail::close_at_exit(group_);
}

Communicator& Communicator::operator=(Communicator&& other) noexcept {
  Communicator previous(std::move(other));
  group_.swap(previous.group_);
  return *this;
}

Communicator::~Communicator() {
  if (group_) {
    // Under an exception the calls that the others are waiting for will never be made.
    detail::close_and_warn(
        *group_, std::uncaught_exceptions() > 0 ? detail::Group::hurried : detail::longest_wait);
  }
}

detail::Group& Communicator::group() const {
  if (!group_) [[unlikely]] {
    detail::refuse("this communicator was moved from");
  }
  return *group_;
}

int Communicator::rank() const { return group().rank(); }

int Communicator::size() const { return group().size(); }

int Communicator::local_rank() const { return group().place().local_rank; }

int Communicator::local_size() const { return group().place().local_size; }

int Communicator::host() const { return group().place().host; }

Communicator Communicator::split(int color, int key) {
  const std::array own{color, key};
  std::vector<int> all(own.size() * size());
  detail::run(group(), {Verb::split, argument_of(ConstBuffer(own)), argument_of(Buffer(all))});
  std::vector<int> ranks;
  for (int rank = 0; rank < size(); ++rank) {
    if (all[2 * rank] == color) {
      ranks.push_back(rank);
    }
  }
  std::stable_sort(ranks.begin(), ranks.end(),
                   [&](int a, int b) { return all[(2 * a) + 1] < all[(2 * b) + 1]; });
  return group().derive(ranks, fmt::format("color {}", color));
}

Communicator Communicator::subgroup(const std::vector<int>& ranks, int tag) {
  std::vector<bool> listed(size());
  for (const int member : ranks) {
    if (member < 0 || member >= size()) {
      detail::refuse("subgroup: `ranks` holds {}, expected ranks from 0 to {}", member, size() - 1);
    }
    if (listed[member]) {
      detail::refuse("subgroup: `ranks` holds {} twice", member);
    }
    listed[member] = true;
  }
  if (!listed[rank()]) {
    detail::refuse("subgroup: `ranks` lacks the caller, rank {}; only members call subgroup",
                   rank());
  }
  group().engine().check_healthy();
  return group().derive(
      ranks, detail::describe_ranks(ranks) + (tag != 0 ? fmt::format(" (tag {})", tag) : ""));
}

Tensor Communicator::shared_empty(const detail::Extents& sizes, DType dtype) {
  Tensor tensor;
  detail::prepare_collective(group(), Verb::shared_empty, [&] {
    group().inspect([&](const detail::Members&, detail::Channels& channels) {
      tensor = channels.allocate_shared(sizes, dtype);
    });
  });
  detail::run(group(), {Verb::shared_empty});
  return tensor;
}

void Communicator::set_timeout(std::chrono::nanoseconds timeout) {
  if (timeout <= timeout.zero()) {
    detail::refuse("set_timeout: `timeout` is {}, expected more than zero",
                   detail::describe_duration(timeout));
  }
  group().set_timeout(std::min(timeout, detail::longest_wait));
}

void Communicator::abort() { group().engine().abort(); }

void Communicator::close() {
  if (const std::optional<Error> unreported = group().close(detail::longest_wait)) {
    throw Error(*unreported);
  }
}

}  // namespace hocket
