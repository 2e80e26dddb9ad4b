// The members of Communicator that lose and gain ranks. Both end in one vote, so a rank that calls
// shrink() lands in the same group as those whose grow() went through.

#include <algorithm>
#include <utility>

#include "api/bindings.hpp"
#include "api/entry.hpp"
#include "api/group.hpp"
#include "base/errors.hpp"
#include "base/wire.hpp"
#include "hocket/communicator.hpp"

namespace hocket {

using detail::Charter;
using detail::CommunicatorAccess;
using detail::Decision;
using detail::Group;
using detail::Peer;
using detail::Verb;

namespace {

/// The decision must fit a control message. The rest come with the next `grow()`.
constexpr int most_newcomers_at_once = 512;
constexpr detail::Duration time_for_newcomers_to_answer = std::chrono::seconds(2);

Charter of_survivors(const Charter& old, const Decision& decision) {
  Charter next = old;
  ++next.lineage.epoch;
  next.processes.clear();
  next.id = detail::mix(next.id, decision.newcomers.size());
  for (const int rank : decision.survivors) {
    next.id = detail::mix(next.id, rank);
    next.processes.push_back(old.processes[rank]);
  }
  for (const Peer& newcomer : decision.newcomers) {
    next.id = detail::mix(next.id, newcomer.id);
  }
  return next;
}

/// Also writes what the newcomers need to make the same group.
Charter with_newcomers(Charter charter, const Decision& decision, detail::Mesh& mesh,
                       detail::Notice& admission) {
  detail::Registry& registry = mesh.registry();
  for (const Peer& newcomer : decision.newcomers) {
    charter.processes.push_back(
        registry.introduce(newcomer, detail::key_of(newcomer.id, mesh.keys().job())));
  }
  charter.id = detail::mix(charter.id, charter.processes.size());
  admission = {.kind = detail::Notice::Kind::admit,
               .group = charter.id,
               .lineage = charter.lineage,
               .salt = mesh.keys().salt,
               .needs_secret = !mesh.keys().secret.empty()};
  for (const int process : charter.processes) {
    admission.members.push_back(registry[process]);
  }
  charter.crowding = detail::crowding_among(admission.members, registry[registry.self()]);
  return charter;
}

/// Across a partition two votes can overlap, so a group starts only if all its members chose it.
/// Returns why that is not proved. Others may have passed the barrier and returned this group, so
/// the failure is left for the next call to report.
std::optional<Error> confirm(Communicator& survivors) {
  try {
    survivors.barrier();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

void tell_launcher_of(const Decision& decision, const Charter& old, detail::Mesh& mesh) {
  detail::Report report{detail::Report::Kind::regrouped};
  const detail::Registry& registry = mesh.registry();
  for (int rank = 0; rank < std::ssize(old.processes); ++rank) {
    const Peer& peer = registry[old.processes[rank]];
    if (!std::ranges::binary_search(decision.survivors, rank) &&
        peer.host == registry[registry.self()].host) {
      report.left_out.push_back(peer.pid);
      if (std::ranges::count(decision.silent, rank) > 0) {
        report.silent.push_back(peer.pid);
      }
    }
  }
  if (old.lineage.id == detail::Lineage::world && !report.left_out.empty()) {
    mesh.report(std::move(report));
  }
}

Communicator succeed(Group& old, const Decision& decision) {
  const auto [job, timeout] = old.heritage();
  const Charter charter = of_survivors(old.charter(), decision);
  Communicator survivors = Group::create(job, charter, timeout);
  old.close(Group::hurried);
  // The old ranks confirm among themselves, so that no newcomer can keep them waiting. Without
  // proof none is admitted, lest newcomers outvote ranks that chose otherwise.
  detail::Notice admission;
  std::optional<Communicator> grown;
  if (!decision.newcomers.empty()) {
    grown = Group::create(job, with_newcomers(charter, decision, *job.mesh, admission), timeout);
  }
  const std::optional<Error> doubt = confirm(survivors);
  job.mesh->reception().conclude(charter.lineage.id,
                                 grown && !doubt ? std::optional(admission) : std::nullopt);
  Group& next = CommunicatorAccess::group_of(grown ? *grown : survivors);
  if (doubt && doubt->code() == ErrorCode::timeout) {
    next.set_unproved(old.unproved() + decision.silent.size());
    next.engine().abort(doubt);
  }
  tell_launcher_of(decision, old.charter(), *job.mesh);
  if (!grown) {
    return survivors;
  }
  CommunicatorAccess::group_of(survivors).close(Group::hurried);
  return std::move(*grown);
}

/// The messages whose sends have returned, and that no receive has taken.
std::vector<std::shared_ptr<const detail::Arrival>> take_mail(Communicator& communicator) {
  Group& group = CommunicatorAccess::group_of(communicator);
  std::vector<std::int64_t> sent;
  group.inspect([&](const auto&, detail::Channels& channels) {
    sent = channels.native().matcher().count_sent_at_once();
  });
  std::int64_t expected = 0;
  communicator.reduce_scatter(sent, expected);
  return group.await_mail(expected);
}

/// Everyone's newcomers on rank 0, and none elsewhere.
std::vector<Peer> collect(Communicator& group, const std::vector<Peer>& own) {
  std::vector<Peer> all;
  try {
    std::vector<std::string> lists;
    group.gather(detail::encode(own), resized(lists), 0);
    for (const std::string& list : lists) {
      std::ranges::move(detail::decode<std::vector<Peer>>(list).value(), std::back_inserter(all));
    }
    all.resize(std::min<std::size_t>(all.size(), most_newcomers_at_once));
    group.barrier();  // The vote begins with an abort, which must not overtake the lists.
  } catch (const Error& error) {
    // A quicker rank may have begun the vote. If ranks are lost, the vote shows that too.
    if (error.code() == ErrorCode::invalid_argument) {
      throw;
    }
  }
  return all;
}

}  // namespace

std::string Communicator::invitation() const {
  const std::shared_ptr<detail::Mesh> mesh = group().heritage().job.mesh;
  mesh->note_healer(detail::Mesh::Healer::program);
  return mesh->invitation_to(group().charter());
}

int Communicator::newcomers() {
  int count = group().count_own_newcomers();
  detail::run(group(), {.verb = Verb::newcomers, .out = argument_of(Buffer(count))});
  return count;
}

Communicator Communicator::grow() {
  detail::run(group(), {Verb::grow});
  const auto mail = take_mail(*this);
  const auto [job, timeout] = group().heritage();
  job.mesh->note_healer(detail::Mesh::Healer::program);
  const std::vector<Peer> own =
      job.mesh->reception().call_up(group().charter().lineage.id, most_newcomers_at_once,
                                    std::min(time_for_newcomers_to_answer, timeout / 2));
  const Decision decision = group().vote({collect(*this, own)});
  group().insist_on_everyone(decision);
  try {
    Communicator next = succeed(group(), decision);
    std::for_each(mail.rbegin(), mail.rend(), [&](const auto& message) {
      next.group().engine().put_back(
          {message->signature, message->source, const_cast<std::byte*>(message->payload.data())});
    });
    return next;
  } catch (const Error& error) {
    group().give_up(error);  // So that the caller's shrink() names the cause.
    throw;
  }
}

Communicator Communicator::shrink() {
  std::vector<int> none;
  return detail::shrink_without(*this, none);
}

Communicator detail::shrink_without(Communicator& communicator, std::vector<int>& excluded) {
  Group& group = CommunicatorAccess::group_of(communicator);
  try {
    const Decision decision = group.vote({.excluded = excluded});
    excluded.clear();
    for (int rank = 0; rank < group.size(); ++rank) {
      if (!std::ranges::binary_search(decision.survivors, rank)) {
        excluded.push_back(rank);
      }
    }
    return succeed(group, decision);
  } catch (const Error&) {
    group.close(Group::hurried);
    throw;
  }
}

}  // namespace hocket
