#include "mesh/joining/reception.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "rendezvous/addresses.hpp"

namespace hocket::detail {

namespace {

/// A newcomer that has said nothing for this long is not counted until it does.
constexpr Duration lease = std::chrono::seconds(2);
constexpr Duration time_to_reach = std::chrono::seconds(5);

bool is_confined_to_its_host(const Peer& peer) {
  return meeting::Ip::of(peer.tcp_address).is_loopback();
}

std::string explain_confinement(const Peer& peer) {
  return fmt::format(
      "pid {} on {} listens on loopback alone, so other hosts cannot reach it; start it with "
      "HOCKET_INTERFACE naming a network interface",
      peer.pid, peer.host_name);
}

}  // namespace

bool Reception::Applicant::counts_for(GroupId wanted) const {
  return lineage == wanted && stage == Stage::waiting && Clock::now() - heard_at < lease;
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
          [this, entry](Connection::Ending, int) {
            const std::scoped_lock ending(mutex_);
            applicants_.erase(entry);
            changed_.notify_all();
          },
  });
  review(*entry);
  if (entry->stage == Applicant::Stage::being_reached) {
    try_to_reach(*entry);
  }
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
    applicant.tell_last(
        {Notice::Kind::refuse,
         fmt::format("the job cannot connect to this process at {}: {}; open its firewall, or set "
                     "HOCKET_INTERFACE and HOCKET_PORT_RANGE",
                     applicant.application.peer.tcp_address.to_string(), errno_text(error))});
  }
}

void Reception::on_answer(Applicant& applicant, const std::string& frame) {
  const std::scoped_lock lock(mutex_);
  applicant.heard_at = Clock::now();
  if (applicant.stage == Applicant::Stage::called &&
      decode<Answer>(frame).value_or(Answer{}).accepts) {
    applicant.stage = Applicant::Stage::accepted;
    changed_.notify_all();
  } else if (applicant.probe && applicant.heard_at - applicant.applied_at > time_to_reach) {
    on_reached(applicant, ETIMEDOUT);
  } else if (applicant.stage != Applicant::Stage::told) {
    review(applicant);
  }
}

void Reception::review(Applicant& applicant) {
  const Charter* charter = find_group_(applicant.lineage);
  if (charter == nullptr) {
    applicant.tell_last({Notice::Kind::redirect});
  } else if (std::string reason = objection_to(applicant.application, *charter); !reason.empty()) {
    applicant.tell_last({Notice::Kind::refuse, std::move(reason)});
  } else {
    applicant.connection->send(encode(Notice{Notice::Kind::wait}));
  }
}

std::string Reception::objection_to(const Application& application, const Charter& charter) const {
  if (application.channel != charter.channel) {
    return fmt::format(R"(its channel is "{}", and this process's is "{}"; set HOCKET_CHANNEL)",
                       to_string(charter.channel), to_string(application.channel));
  }
  // Even if all are on its host now, the next newcomer need not be.
  if (is_confined_to_its_host(application.peer) &&
      !is_confined_to_its_host(registry_[registry_.self()])) {
    return explain_confinement(application.peer);
  }
  for (const int process : charter.processes) {
    const Peer& member = registry_[process];
    if (member.host == application.peer.host) {
      continue;
    }
    if (charter.channel == ChannelKind::shm) {
      return R"(its channel is "shm", and this process is on another host)";
    }
    if (is_confined_to_its_host(member)) {
      return explain_confinement(member);
    }
  }
  return {};
}

int Reception::count(GroupId lineage) {
  const std::scoped_lock lock(mutex_);
  return static_cast<int>(std::ranges::count_if(
      applicants_, [&](const Applicant& each) { return each.counts_for(lineage); }));
}

std::vector<Peer> Reception::call_up(GroupId lineage, int most, Duration patience) {
  const auto is_called = [&](const Applicant& each) {
    return each.lineage == lineage && each.stage == Applicant::Stage::called;
  };
  loop_.run_and_wait([&] {
    const std::scoped_lock lock(mutex_);
    for (Applicant& applicant : applicants_) {
      if (applicant.counts_for(lineage) && most-- > 0) {
        applicant.stage = Applicant::Stage::called;
        applicant.connection->send(encode(Notice{Notice::Kind::call}));
      }
    }
  });
  {
    std::unique_lock lock(mutex_);
    const TimePoint deadline = Clock::now() + patience;
    while (std::ranges::any_of(applicants_, is_called) && Clock::now() < deadline) {
      changed_.wait_for(lock, deadline - Clock::now());
    }
  }
  std::vector<Peer> ready;
  loop_.run_and_wait([&] {
    const std::scoped_lock lock(mutex_);
    for (Applicant& applicant : applicants_) {
      if (is_called(applicant)) {
        applicant.tell_last({Notice::Kind::refuse,
                             fmt::format("it grew without this process, which did not answer "
                                         "within {}: it was stopped, or its host is overloaded",
                                         describe_duration(patience))});
      } else if (applicant.lineage == lineage && applicant.stage == Applicant::Stage::accepted) {
        ready.push_back(applicant.application.peer);
      }
    }
  });
  return ready;
}

void Reception::conclude(GroupId lineage, const std::optional<Notice>& admission) {
  loop_.run_and_wait([&] {
    const std::scoped_lock lock(mutex_);
    for (Applicant& applicant : applicants_) {
      if (applicant.lineage == lineage && applicant.stage == Applicant::Stage::accepted) {
        const bool is_named =
            admission &&
            std::ranges::count(admission->members, applicant.application.peer.id, &Peer::id) > 0;
        applicant.tell_last(is_named ? *admission : Notice{Notice::Kind::postpone});
      }
    }
  });
}

}  // namespace hocket::detail
