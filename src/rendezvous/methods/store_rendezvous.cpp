#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/wire.hpp"
#include "rendezvous/methods/methods.hpp"
#include "rendezvous/stream.hpp"
#include "rendezvous/user_key.hpp"

// A store outlives restarts, and PyTorch's takes anyone's writes. So nothing in it is secret or
// believed: each side keeps writing its one value and reading the other's. Rank 0's is its
// invitation, and that of guests on other hosts asks for a door beyond loopback.

namespace hocket::detail::meeting {

namespace {

constexpr std::chrono::milliseconds between_repairs{500};

class StoreRendezvous : public RendezvousMethod {
 public:
  StoreRendezvous(const Participant& self, Store store, bool one_host)
      : self_(self),
        store_(std::move(store)),
        seems_one_host_(one_host),
        prefix_(fmt::format("hocket/{}{}", self.job, self.job.empty() ? "" : "/")) {}

  std::optional<Door> open() override {
    if (self_.rank != 0) {
      return std::nullopt;
    }
    Door door = open_new_door(self_, !is_wide_);
    own_ = door.invitation;
    publish();
    return door;
  }

  Directions find(TimePoint until) override {
    return {Invitation::from_text(get("invitation", until)), true,
            "it has left no invitation of this release in the store"};
  }

  void ask_from_afar(const Invitation& invitation) override {
    // On one host it has more likely died, which is no reason to make a key.
    std::error_code unreadable;
    const bool signs = invitation.members.front().host != self_.identity.host ||
                       !needs_user_key(self_) ||
                       std::filesystem::exists(user_key_path(), unreadable);
    set("afar", door_in(invitation) + (signs ? signature_for(invitation) : ""));
  }

  /// Otherwise a stranger's invitation, with a door that refuses all, could end the job.
  bool vouches_for(const Ip& door) override {
    // Nobody can have set this key, so only the store's client can answer: with its server's host.
    const std::string server = get("server/" + to_hex(random_bytes(16)), {});
    const std::string host = server.empty() ? variable("MASTER_ADDR").text : server;
    return !door.is_local() && !host.empty() && std::ranges::count(resolve(host), door) > 0;
  }

  bool remind() override {
    if (Clock::now() >= next_repair_) {
      publish();
    }
    const std::string request = is_wide_ ? "" : get("afar", {});
    if (!request.starts_with(door_in(own_))) {
      return false;
    }
    // Where other hosts are expected, one that lacks the key learns so best at the door.
    is_wide_ = !seems_one_host_ || request == door_in(own_) + signature_for(own_);
    was_asked_ = true;
    return is_wide_;
  }

  [[nodiscard]] std::string caveat() const override {
    return was_asked_ && !is_wide_
               ? "\n  a process on another host asked to come in, but lacks the key; if it is one "
                 "of ours, give all the same HOCKET_SECRET"
               : "";
  }

  void close() override { set("invitation", "closed"); }

 private:
  static std::string door_in(const Invitation& invitation) {
    return to_hex(encode(invitation.members.front().id));
  }

  [[nodiscard]] std::string signature_for(const Invitation& invitation) const {
    return to_hex(encode(sign(signing_key(self_, invitation), "afar")));
  }

  void publish() {
    set("invitation", own_.to_text());
    next_repair_ = Clock::now() + between_repairs;
  }

  void set(const std::string& name, const std::string& value) const {
    call_back("Options::store.set", [&] { store_.set(prefix_ + name, value); });
  }

  [[nodiscard]] std::string get(const std::string& name, TimePoint until) const {
    return call_back("Options::store.get",
                     [&] {
                       return store_.get(prefix_ + name,
                                         std::chrono::milliseconds(milliseconds_until(until)));
                     })
        .value_or("");
  }

  const Participant& self_;
  Store store_;
  bool seems_one_host_;
  std::string prefix_;
  Invitation own_;
  TimePoint next_repair_;
  bool is_wide_ = self_.interface().has_value();
  bool was_asked_ = false;
};

}  // namespace

std::unique_ptr<RendezvousMethod> store_rendezvous(const Participant& self, Store store,
                                                   bool one_host) {
  return std::make_unique<StoreRendezvous>(self, std::move(store), one_host);
}

}  // namespace hocket::detail::meeting
