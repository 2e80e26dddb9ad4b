#include "api/group.hpp"

#include <utility>

#include "base/errors.hpp"
#include "failure/survivor_vote.hpp"

namespace hocket::detail {

std::shared_ptr<Group> Group::create(const Job& job, GroupId id, std::string name,
                                     std::vector<int> world_ranks, Duration timeout) {
  // A forked child has the parent's locks in any state and none of its threads, so it lets go.
  const std::shared_ptr<Group> group(
      new Group(job, Members(job.mesh, id, std::move(name), std::move(world_ranks)), timeout),
      [](Group* unused) {
        if (!unused->engine_.is_inherited()) {
          delete unused;
        }
      });
  group->engine_.set_owner({group, &group->engine_});
  job.mesh->attach(id, group->members_.world_ranks(), *group);
  return group;
}

Group::Group(const Job& job, Members members, Duration timeout)
    : trace_(job.trace),
      crew_(job.crew),
      channel_kind_(job.channel),
      members_(std::move(members)),
      monitor_(members_, timeout),
      channels_(job.channel, members_, monitor_, *crew_),
      engine_(monitor_, channels_.stack(), job.trace) {}

void Group::inspect(const std::function<void(const Members&, Channels&)>& action) {
  engine_.while_open([&] { action(members_, channels_); });
}

void Group::set_timeout(Duration timeout) {
  engine_.while_open([&] { monitor_.set_timeout(timeout); });
}

std::shared_ptr<Group> Group::derive(const std::vector<int>& ranks, const std::string& purpose) {
  GroupId id = members_.id();
  for (const char letter : purpose) {
    id = mix(id, static_cast<unsigned char>(letter));
  }
  std::vector<int> world_ranks;
  for (const int rank : ranks) {
    id = mix(id, rank);
    world_ranks.push_back(members_.world_ranks()[rank]);
  }
  Job job;
  Duration timeout{};
  engine_.while_open([&] {
    job = {members_.mesh(), trace_, crew_, channel_kind_};
    timeout = monitor_.timeout();
    id = mix(id, times_derived_[id]++);
  });
  return create(job, id, fmt::format("{}/{}", members_.name(), purpose), std::move(world_ranks),
                timeout);
}

std::shared_ptr<Group> Group::regroup() {
  engine_.abort();
  std::shared_ptr<Group> successor;
  try {
    std::optional<SurvivorVote> vote;
    std::optional<std::vector<int>> survivors;
    engine_.while_open([&] { vote.emplace(monitor_.bulletin(), monitor_.timeout()); });
    engine_.wait_until([&] { return survivors || (survivors = vote->advance(Clock::now())); });
    if (!survivors) {
      refuse("this communicator was closed during shrink()");
    }
    successor = derive(*survivors, "survivors");
  } catch (const Error&) {
    close(hurried);
    throw;
  }
  close(hurried);
  return successor;
}

std::optional<Error> Group::close(Duration limit) {
  engine_.check_not_inherited();
  // A callback cannot wait for another thread's close, since that ends by joining the helper.
  const Duration patience = engine_.is_on_helper() ? Duration::zero() : limit;
  const std::unique_lock lock(closing_, std::chrono::system_clock::now() + patience);
  if (!lock || std::exchange(close_begun_, true)) {
    return std::nullopt;
  }
  std::optional<Error> unreported = engine_.close(limit);
  const std::shared_ptr<Mesh> mesh = members_.mesh();
  mesh->detach(members_.id());
  mesh->flush();
  members_.release_mesh();
  if (trace_) {
    trace_->flush();
  }
  return unreported;
}

void Group::leave(Delivery delivery) {
  engine_.leave_news([this, delivery = std::move(delivery)] { delivery(*this); });
}

void Group::on_message(int peer, Message message, Descriptor attached) {
  const int rank = members_.rank_of(peer);
  if (auto* notes = std::get_if<Notes>(&message)) {
    monitor_.hear(rank, std::move(*notes));
  } else if (const auto* confirmation = std::get_if<Confirmation>(&message)) {
    monitor_.confirmer().hear(*confirmation);
  } else {
    channels_.native().on_message(rank, message, attached);
  }
}

void Group::on_stream(int peer, Traffic traffic, Descriptor socket) {
  channels_.native().on_stream(members_.rank_of(peer), traffic, std::move(socket));
}

void Group::on_departure(int peer, Departure departure) {
  monitor_.hear(members_.rank_of(peer), departure);
}

void Group::on_setback(int peer, int error) {
  monitor_.hear_of_setback(members_.rank_of(peer), error);
}

}  // namespace hocket::detail
