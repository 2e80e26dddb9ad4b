#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "rendezvous/methods/methods.hpp"

namespace hocket::detail::meeting {

namespace {

class AddressRendezvous : public RendezvousMethod {
 public:
  AddressRendezvous(const Participant& self, std::string host, std::vector<std::uint16_t> ports,
                    bool one_host)
      : self_(self), host_(std::move(host)), ports_(std::move(ports)), one_host_(one_host) {}

  std::optional<Door> open() override {
    if (self_.rank != 0) {
      return std::nullopt;
    }
    look_up();
    // The address may be another host's, with its own rank 0, or only be forwarded to this one.
    if (Clock::now() < std::min(self_.deadline(), made_ + wait_for_own_place) &&
        is_another_hosts()) {
      return std::nullopt;
    }
    for (const std::uint16_t port : ports_) {
      if (auto door =
              open_door_at(stays_on_loopback() ? ips_ : wildcard_ips(), port, invitation())) {
        return door;
      }
    }
    return std::nullopt;
  }

  Directions find(TimePoint /*until*/) override {
    look_up();
    if (ips_.empty()) {
      return {.problem = fmt::format("the name \"{}\" does not resolve", host_)};
    }
    return {invitation(), ports_.size() > 1};
  }

  [[nodiscard]] std::string caveat() const override {
    if (one_host_ || !stays_on_loopback()) {
      return {};
    }
    return fmt::format(
        "\n  rank 0 was told \"{}\", so it listens only on loopback; if there are other hosts, "
        "give it "
        "the MASTER_ADDR or init method that they have",
        host_);
  }

 private:
  /// All can write it for themselves.
  [[nodiscard]] Invitation invitation() const {
    Invitation invitation;
    for (const std::uint16_t port : ports_) {
      invitation.members.push_back({.id = digest_of(self_.job), .ips = ips_, .port = port});
    }
    return invitation;
  }

  /// A name may appear late, as a pod's does, but asking on every round would flood the service.
  void look_up() {
    if (Clock::now() >= next_lookup_) {
      ips_ = resolve(host_);
      next_lookup_ = Clock::now() + std::chrono::seconds(1);
    }
  }

  [[nodiscard]] bool is_another_hosts() const {
    return !ips_.empty() && std::ranges::none_of(ips_, &Ip::is_local);
  }

  /// That a name is loopback here, as Debian makes a host's own, says nothing about other hosts.
  [[nodiscard]] bool stays_on_loopback() const {
    return (one_host_ || names_loopback(host_)) && !ips_.empty() && ips_.front().is_loopback();
  }

  const Participant& self_;
  std::string host_;
  std::vector<std::uint16_t> ports_;
  bool one_host_;
  std::vector<Ip> ips_;
  TimePoint made_ = Clock::now();
  TimePoint next_lookup_;
};

}  // namespace

std::unique_ptr<RendezvousMethod> address_rendezvous(const Participant& self, std::string host,
                                                     std::vector<std::uint16_t> ports,
                                                     bool one_host) {
  return std::make_unique<AddressRendezvous>(self, std::move(host), std::move(ports), one_host);
}

}  // namespace hocket::detail::meeting
