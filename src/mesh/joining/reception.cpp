#include "mesh/joining/reception.hpp"

#include <algorithm>
#include <cerrno>
#include <unordered_set>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace hocket::detail {

namespace {

/// A newcomer that has said nothing for this long is not counted until it does.
constexpr Duration lease = std::chrono::seconds(2);
constexpr Duration time_to_reach = std::chrono::seconds(5);

}  // namespace

bool Reception::Applicant::counts_for(GroupId wanted) const {
  return lineage == wanted && stage == Stage::waiting &&
         (application.claim || Clock::now() - heard_at < lease);
}

// The newcomer hangs up once it has read this.
void Reception::Applicant::tell_last(const Notice& notice) {
  stage = Stage::told;
  connection->send(encode(notice));
}

void Reception::receive(std::shared_ptr<Connection> connection, GroupId lineage,
                        Application application) {
  const std::scoped_lock lock(mutex_);
  const auto entry = applicants_.emplace(applicants_.end(), lineage, std::move(application),
                                         std::move(connection));
  entry->connection->set_handlers({
      .on_frame = [this, entry](const std::string& frame,
                                Descriptor /*attached*/) { on_answer(*entry, frame); },
      .on_end =
          [this, entry](Connection::Ending, int error) {
            const std::scoped_lock ending(mutex_);
            if (entry->stage != Applicant::Stage::told) {
              sponsor_.on_leaving(entry->application.peer.id, error);
            }
            applicants_.erase(entry);
            changed_.notify();
          },
  });
  review(*entry);
  if (entry->stage == Applicant::Stage::being_reached) {
    entry->application.claim ? on_reached(*entry, 0) : try_to_reach(*entry);
  }
}

bool Reception::has_unsent() const {
  return std::ranges::any_of(applicants_,
                             [](const Applicant& each) { return each.connection->has_unsent(); });
}

void Reception::close() {
  const std::scoped_lock lock(mutex_);
  applicants_.clear();
}

void Reception::try_to_reach(Applicant& applicant) {
  applicant.probe = start_connecting(applicant.application.peer.tcp_address);
  if (!applicant.probe) {
    on_reached(applicant, errno);
    return;
  }
  applicant.probe_watch.emplace(loop_, applicant.probe.get()).when_writable([this, &applicant] {
    const std::scoped_lock lock(mutex_);
    on_reached(applicant, connect_result(applicant.probe));
  });
}

void Reception::on_reached(Applicant& applicant, int error) {
  applicant.probe_watch.reset();
  applicant.probe = {};
  if (applicant.stage == Applicant::Stage::being_reached && error == 0) {
    applicant.stage = Applicant::Stage::waiting;
  } else if (applicant.stage == Applicant::Stage::being_reached) {
    applicant.tell_last(Notice::refusing(
        fmt::format("the job cannot connect to this process at {}: {}; open its firewall, or set "
                    "HOCKET_INTERFACE and HOCKET_PORT_RANGE",
                    applicant.application.peer.tcp_address.to_string(), errno_text(error))));
  }
}

void Reception::on_answer(Applicant& applicant, const std::string& frame) {
  const std::scoped_lock lock(mutex_);
  applicant.heard_at = Clock::now();
  if (const Answer answer = decode<Answer>(frame).value_or(Answer{});
      applicant.stage == Applicant::Stage::called && answer.accepts) {
    applicant.stage = Applicant::Stage::accepted;
    sponsor_.on_acceptance(applicant.application.peer.id, answer);
    changed_.notify();
  } else if (applicant.probe && applicant.heard_at - applicant.applied_at > time_to_reach) {
    on_reached(applicant, ETIMEDOUT);
  } else if (applicant.stage != Applicant::Stage::told) {
    review(applicant);
  }
}

void Reception::review(Applicant& applicant) {
  if (const auto objection =
          sponsor_.object(applicant.lineage, applicant.application, *applicant.connection)) {
    applicant.tell_last(*objection);
  } else {
    applicant.connection->send(encode(Notice{Notice::Kind::wait}));
  }
}

int Reception::count(GroupId lineage) {
  const std::scoped_lock lock(mutex_);
  return static_cast<int>(std::ranges::count_if(
      applicants_, [&](const Applicant& each) { return each.counts_for(lineage); }));
}

void Reception::for_each_of(GroupId lineage, const std::function<void(Applicant&)>& visit) {
  loop_.run_and_wait([&] {
    const std::scoped_lock lock(mutex_);
    for (Applicant& applicant : applicants_) {
      if (applicant.lineage == lineage && applicant.stage != Applicant::Stage::told) {
        visit(applicant);
      }
    }
  });
}

void Reception::call(GroupId lineage, int most, std::optional<meeting::Ip> outward) {
  for_each_of(lineage, [&](Applicant& applicant) {
    if (applicant.counts_for(lineage) && most-- > 0) {
      applicant.stage = Applicant::Stage::called;
      applicant.connection->send(encode(Notice{.kind = Notice::Kind::call, .outward = outward}));
    }
  });
}

std::vector<Peer> Reception::call_up(GroupId lineage, int most, Duration patience) {
  call(lineage, most);
  changed_.await(Clock::now() + patience, [&] {
    const std::scoped_lock lock(mutex_);
    return std::ranges::none_of(applicants_, [&](const Applicant& each) {
      return each.lineage == lineage && each.stage == Applicant::Stage::called;
    });
  });
  std::vector<Peer> ready;
  for_each_of(lineage, [&](Applicant& applicant) {
    if (applicant.stage == Applicant::Stage::called) {
      applicant.tell_last(
          Notice::refusing(fmt::format("it grew without this process, which did not answer within "
                                       "{}: it was stopped, or its host is overloaded",
                                       describe_duration(patience))));
    } else if (applicant.stage == Applicant::Stage::accepted) {
      ready.push_back(applicant.application.peer);
    }
  });
  return ready;
}

void Reception::conclude(GroupId lineage, const std::optional<Notice>& admission) {
  std::unordered_set<ProcessId> named;
  std::shared_ptr<const std::string> frame;  // One for all, as it grows with their number.
  if (admission) {
    frame = std::make_shared<std::string>(encode(encode(*admission)));
    for (const Peer& member : admission->members) {
      named.insert(member.id);
    }
  }
  for_each_of(lineage, [&](Applicant& applicant) {
    if (applicant.stage == Applicant::Stage::accepted) {
      applicant.stage = Applicant::Stage::told;
      named.contains(applicant.application.peer.id)
          ? applicant.connection->send_encoded(frame)
          : applicant.connection->send(encode(Notice{Notice::Kind::postpone}));
    }
  });
}

void Reception::turn_all_away(const Notice& refusal) {
  for_each_of(Lineage::world, [&](Applicant& applicant) { applicant.tell_last(refusal); });
}

}  // namespace hocket::detail
