// The members of Mesh that serve processes outside the job: newcomers, `hocket status` and
// `hocket run`.

#include <set>
#include <utility>

#include "mesh/mesh.hpp"
#include "rendezvous/invitation.hpp"

namespace hocket::detail {

namespace {

bool is_confined_to_its_host(const Peer& peer) {
  return meeting::Ip::of(peer.tcp_address).is_loopback();
}

Notice refusal_for_confinement_of(const Peer& peer) {
  return Notice::refusing(fmt::format(
      "pid {} on {} listens on loopback alone, so other hosts cannot reach it; start it with "
      "HOCKET_INTERFACE naming a network interface",
      peer.pid, peer.host_name));
}

}  // namespace

std::optional<Notice> Mesh::objection_to(GroupId lineage, const Application& newcomer) const {
  const Charter* charter = latest_of(lineage);
  if (charter == nullptr || newcomer.claim) {
    return Notice{Notice::Kind::redirect};
  }
  if (newcomer.channel != charter->channel) {
    return Notice::refusing(
        fmt::format(R"(its channel is "{}", and this process's is "{}"; set HOCKET_CHANNEL)",
                    to_string(charter->channel), to_string(newcomer.channel)));
  }
  if (newcomer.encryption != self_.settings.encryption) {
    return Notice::refusing(
        fmt::format("ranks disagree on HOCKET_ENCRYPT\n  the job: {}\n  this process: {}",
                    to_string(self_.settings.encryption), to_string(newcomer.encryption)));
  }
  // Even if all are on its host now, the next newcomer need not be.
  if (is_confined_to_its_host(newcomer.peer) &&
      !is_confined_to_its_host(registry_[registry_.self()])) {
    return refusal_for_confinement_of(newcomer.peer);
  }
  for (const int process : charter->processes) {
    const Peer& member = registry_[process];
    if (member.host != newcomer.peer.host && charter->channel == ChannelKind::shm) {
      return Notice::refusing(R"(its channel is "shm", and this process is on another host)");
    }
    if (member.host != newcomer.peer.host && is_confined_to_its_host(member)) {
      return refusal_for_confinement_of(member);
    }
  }
  return std::nullopt;
}

void Mesh::on_visitor(std::shared_ptr<Connection> connection, Letter letter) {
  if (auto* application = std::get_if<Application>(&letter.message)) {
    reception_.receive(std::move(connection), letter.group, std::move(*application));
  } else if (std::holds_alternative<StatusQuestion>(letter.message)) {
    report_status(std::move(connection));
  }
}

const Charter* Mesh::latest_of(GroupId lineage) const {
  const auto recency = [](const Charter& charter) {
    return std::pair(charter.lineage.epoch, charter.processes.size());
  };
  const Charter* latest = nullptr;
  for (const auto& [group, address] : groups_) {
    if (address.recipient != nullptr && !address.is_left_out &&
        address.charter.lineage.id == lineage &&
        (latest == nullptr || recency(address.charter) > recency(*latest))) {
      latest = &address.charter;
    }
  }
  return latest;
}

void Mesh::note_healer(Healer healer) {
  if (healer_ < healer) {
    healer_ = healer;
    report({Report::Kind::heals});
  }
}

void Mesh::become_launchers_job() {
  is_launchers_job_ = true;
  report({Report::Kind::joined});
}

void Mesh::report(Report news) const {
  if (is_launchers_job_) {
    tell_launcher(std::move(news));
  }
}

std::string Mesh::invitation_to(const Charter& charter) {
  start_listening();
  std::string text;
  loop_.run_and_wait([&] { text = write_invitation(charter); });
  return text;
}

std::string Mesh::write_invitation(const Charter& charter) const {
  std::vector<const Peer*> living;
  for (const int process : charter.processes) {
    if (!contacts_->departure_of(process)) {
      living.push_back(&registry_[process]);
    }
  }
  Invitation invitation = Invitation::naming(living, charter.lineage.id, keys_);
  invitation.enclosure = healer_ == Healer::elastic ? Invitation::to_elastic_job : "";
  return invitation.to_text();
}

Introduction Mesh::introduce_job() {
  std::set<int> processes;
  for (const auto& [group, address] : groups_) {
    if (address.recipient != nullptr) {
      processes.insert(address.sorted_members.begin(), address.sorted_members.end());
    }
  }
  Introduction introduction;
  for (const int process : processes) {
    introduction.processes.push_back({registry_[process], contacts_->credentials_for(process)});
  }
  if (const Charter* world = latest_of(Lineage::world);
      world != nullptr && healer_ != Healer::nobody) {
    introduction.invitation = write_invitation(*world);
  }
  return introduction;
}

void Mesh::report_status(std::shared_ptr<Connection> connection) {
  StatusReport report{Clock::now().time_since_epoch().count(), waits_.own()};
  report.waiting_share = waits_.recent_totals().share();
  for (const auto& [group, address] : groups_) {
    if (address.recipient != nullptr) {
      StatusReport::Group& entry = report.groups.emplace_back(group, address.charter.name());
      for (const int process : address.charter.processes) {
        entry.members.push_back(registry_[process].id);
      }
    }
  }
  std::vector<GroupId> groups;
  groups.reserve(report.groups.size());
  for (const StatusReport::Group& group : report.groups) {
    groups.push_back(group.id);
  }
  const auto draft = status_desk_->begin_report(std::move(connection), std::move(report));
  for (std::size_t index = 0; index < groups.size(); ++index) {
    deliver(registry_.self(), groups[index],
            [draft, index](Recipient& recipient) { draft->add(index, recipient.own_notes()); });
  }
}

}  // namespace hocket::detail
