// The members of Communicator that lose and gain ranks. Both end in one vote, so a rank that calls
// shrink() lands in the same group as those whose grow() went through.

#include <algorithm>
#include <utility>

#include "api/entry.hpp"
#include "api/group.hpp"
#include "base/errors.hpp"
#include "base/wire.hpp"
#include "hocket/communicator.hpp"

namespace hocket {

using detail::Charter;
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
/// Says whether that is proved.
bool confirm(Communicator& survivors) {
  try {
    survivors.barrier();
    return true;
  } catch (const Error& error) {
    // Others may have passed the barrier and returned this group, so a member that died after it
    // was counted is left for the next call to report.
    if (error.code() == ErrorCode::timeout) {
      throw;
    }
    return false;
  }
}

Communicator succeed(Group& old, const Decision& decision) {
  const auto [job, timeout] = old.heritage();
  detail::Reception& reception = job.mesh->reception();
  const Charter charter = of_survivors(old.charter(), decision);
  Communicator survivors = Group::create(job, charter, timeout);
  old.close(Group::hurried);
  if (decision.newcomers.empty()) {
    reception.conclude(charter.lineage.id, std::nullopt);
    confirm(survivors);
    return survivors;
  }
  // The old ranks confirm among themselves, so that no newcomer can keep them waiting. Without
  // proof none is admitted, lest newcomers outvote ranks that chose otherwise.
  detail::Notice admission;
  Communicator grown =
      Group::create(job, with_newcomers(charter, decision, *job.mesh, admission), timeout);
  const bool is_proved = confirm(survivors);
  reception.conclude(charter.lineage.id, is_proved ? std::optional(admission) : std::nullopt);
  detail::CommunicatorAccess::group_of(survivors).close(Group::hurried);
  return grown;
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
  return group().heritage().job.mesh->invitation_to(group().charter());
}

int Communicator::newcomers() {
  int count = group().count_own_newcomers();
  detail::run(group(), {.verb = Verb::newcomers, .out = argument_of(Buffer(count))});
  return count;
}

Communicator Communicator::grow() {
  detail::run(group(), {Verb::grow});
  const auto [job, timeout] = group().heritage();
  const std::vector<Peer> own =
      job.mesh->reception().call_up(group().charter().lineage.id, most_newcomers_at_once,
                                    std::min(time_for_newcomers_to_answer, timeout / 2));
  const Decision decision = group().vote(collect(*this, own));
  group().insist_on_everyone(decision);
  try {
    return succeed(group(), decision);
  } catch (const Error& error) {
    group().give_up(error);  // So that the caller's shrink() names the cause.
    throw;
  }
}

Communicator Communicator::shrink() {
  try {
    return succeed(group(), group().vote({}));
  } catch (const Error&) {
    group().close(Group::hurried);
    throw;
  }
}

}  // namespace hocket
