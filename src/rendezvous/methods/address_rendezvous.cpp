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
    Descriptor listener = listen_on_first_free(stays_on_loopback() ? ips_ : wildcard_ips(), ports_);
    return listener ? std::optional(Door{std::move(listener)}) : std::nullopt;
  }

  Directions find(TimePoint /*until*/) override {
    look_up();
    Directions directions{.doubtful = ports_.size() > 1};
    for (const std::uint16_t port : ports_) {
      for (const Ip& ip : ips_) {
        directions.addresses.push_back(ip.at(port));
      }
    }
    if (ips_.empty()) {
      directions.problem = fmt::format("the name \"{}\" does not resolve", host_);
    }
    return directions;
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
  /// A name may appear late, as a pod's does, but asking on every round would flood the service.
  void look_up() {
    if (Clock::now() >= next_lookup_) {
      ips_ = resolve(host_);
      next_lookup_ = Clock::now() + std::chrono::seconds(1);
    }
  }

  [[nodiscard]] bool is_another_hosts() const {
    // Only an address of this host can be bound.
    return !ips_.empty() && std::ranges::none_of(ips_, [](const Ip& ip) {
      return static_cast<bool>(hold_port(ip.at(0)));
    });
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
