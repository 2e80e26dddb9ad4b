#include "api/group.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "failure/explain.hpp"

namespace hocket::detail {

namespace {

Group::Place place_among(const std::vector<int>& hosts, int rank) {
  const int own = hosts[rank];
  return {own, static_cast<int>(std::count(hosts.begin(), hosts.begin() + rank, own)),
          static_cast<int>(std::ranges::count(hosts, own))};
}

}  // namespace

Communicator Group::create(const Job& job, Charter charter, Duration timeout) {
  // A forked child has the parent's locks in any state and none of its threads, so it lets go.
  const std::shared_ptr<Group> group(new Group(job, Members(job.mesh, std::move(charter)), timeout),
                                     [](Group* unused) {
                                       if (!unused->engine_.is_inherited()) {
                                         delete unused;
                                       }
                                     });
  group->engine_.set_owner({group, &group->engine_});
  job.mesh->attach(group->charter(), *group);
  return CommunicatorAccess::make(group);
}

Group::Group(const Job& job, Members members, Duration timeout)
    : trace_(job.trace),
      crew_(job.crew),
      helpers_(job.helpers),
      members_(std::move(members)),
      place_(place_among(members_.hosts(), members_.rank())),
      monitor_(members_, timeout),
      channels_(charter().channel, members_, monitor_, *crew_),
      engine_(monitor_, channels_.stack(), job.trace, job.helpers) {}

void Group::inspect(const std::function<void(const Members&, Channels&)>& action) {
  engine_.while_open([&] { action(members_, channels_); });
}

void Group::set_timeout(Duration timeout) {
  engine_.while_open([&] { monitor_.set_timeout(timeout); });
}

Group::Heritage Group::heritage() {
  Heritage heritage;
  engine_.while_open(
      [&] { heritage = {{members_.mesh(), trace_, crew_, helpers_}, monitor_.timeout()}; });
  return heritage;
}

bool Group::has_late_ranks() {
  bool result = false;
  engine_.while_open([&] { result = monitor_.bulletin().cause.value_or(Cause()).are_only_late; });
  return result;
}

int Group::count_own_newcomers() {
  int count = 0;
  engine_.while_open([&] {
    members_.mesh()->note_healer(Mesh::Healer::program);
    count = members_.mesh()->reception().count(charter().lineage.id);
  });
  return count;
}

std::vector<std::shared_ptr<const Arrival>> Group::await_mail(std::int64_t expected) {
  TagMatcher& matcher = channels_.native().matcher();
  std::vector<std::shared_ptr<const Arrival>> mail;
  bool has_all = false;
  const auto is_over = [&] {
    has_all = !monitor_.has_cause() && matcher.count_come_at_once() >= expected;
    mail = has_all ? matcher.arrivals().whole_ones() : mail;
    return has_all || monitor_.has_cause();
  };
  engine_.wait_until(is_over, heritage().timeout);
  if (!has_all) {
    engine_.abort(make_error(
        ErrorCode::timeout,
        fmt::format(
            "grow() timed out in group \"{}\" waiting for messages that were sent before it",
            members_.name())));
    engine_.check_healthy();
  }
  return mail;
}

Communicator Group::derive(const std::vector<int>& ranks, const std::string& purpose) {
  GroupId id = members_.id();
  for (const char letter : purpose) {
    id = mix(id, static_cast<unsigned char>(letter));
  }
  for (const int rank : ranks) {
    id = mix(id, rank);
  }
  engine_.while_open([&] { id = mix(id, times_derived_[id]++); });
  const auto [job, timeout] = heritage();
  const Lineage lineage{id, fmt::format("{}/{}", members_.name(), purpose)};
  return create(job,
                {id, lineage, members_.to_processes(ranks), charter().channel, charter().crowding},
                timeout);
}

Decision Group::vote(SurvivorVote::Terms terms) {
  terms.unproved = unproved_;
  engine_.abort();
  if (const std::unique_lock lock(closing_, std::try_to_lock); lock && reason_for_giving_up_) {
    throw Error(*reason_for_giving_up_);
  }
  std::optional<SurvivorVote> vote;
  std::optional<Decision> decision;
  engine_.while_open(
      [&] { vote.emplace(monitor_.bulletin(), monitor_.timeout(), std::move(terms)); });
  engine_.wait_until([&] { return decision || (decision = vote->advance(Clock::now())); });
  if (!decision) {
    refuse("this communicator was closed during shrink() or grow()");
  }
  return std::move(*decision);
}

void Group::give_up(const Error& error) {
  close(hurried);
  if (const std::unique_lock lock(closing_, std::try_to_lock); lock) {
    reason_for_giving_up_ = error;
  }
}

void Group::insist_on_everyone(const Decision& decision) {
  if (std::ssize(decision.survivors) < size()) {
    engine_.while_open([&] {
      monitor_.bulletin().announce();
      throw explain_losses_in_grow(monitor_.bulletin(), decision.survivors);
    });
  }
}

std::optional<Error> Group::close(Duration limit) {
  engine_.check_not_inherited();
  engine_.check_not_in_function();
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
    if (notes->decision && !std::ranges::binary_search(notes->decision->survivors, this->rank())) {
      members_.mesh()->note_left_out_of(members_.id());
    }
    monitor_.hear(rank, std::move(*notes));
  } else if (const auto* confirmation = std::get_if<Confirmation>(&message)) {
    monitor_.confirmer().hear(*confirmation);
  } else {
    channels_.native().on_message(rank, message, attached);
  }
}

void Group::on_stream(int peer, Stream stream, Conduit conduit) {
  channels_.native().on_stream(members_.rank_of(peer), stream, std::move(conduit));
}

void Group::on_departure(int peer, Departure departure) {
  monitor_.hear(members_.rank_of(peer), departure);
}

void Group::on_setback(int peer, int error) {
  monitor_.hear_of_setback(members_.rank_of(peer), error);
}

}  // namespace hocket::detail
