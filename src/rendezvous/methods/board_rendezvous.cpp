#include <mutex>
#include <utility>

#include "base/text.hpp"
#include "base/wire.hpp"
#include "rendezvous/methods/methods.hpp"

namespace hocket::detail::meeting {

namespace {

/// The longest value that PMI-1 carries.
constexpr std::size_t slot_size = 1000;

class AllGatherBoard : public Board {
 public:
  AllGatherBoard(AllGather all_gather, int size)
      : all_gather_(std::move(all_gather)),
        all_(slot_size * static_cast<std::size_t>(size), '\0') {}

  void share(const std::string& text) override {
    std::string mine = text;
    mine.resize(slot_size);
    call_back("Options::all_gather", [&] { all_gather_(mine.data(), all_.data(), slot_size); });
  }

  std::string read(int rank) override {
    const std::string slot = all_.substr(slot_size * static_cast<std::size_t>(rank), slot_size);
    return slot.substr(0, slot.find('\0'));
  }

 private:
  AllGather all_gather_;
  std::string all_;
};

/// Two exchanges: the first tells rank 0 whether loopback will do, and the second where it listens.
std::optional<Door> exchange_invitation(const Participant& self, Board& board,
                                        Invitation& invitation) {
  constexpr std::string_view failure_mark = "failed-";
  const std::string host = to_hex(encode(self.identity.host));
  board.share(host);
  std::optional<Door> door;
  std::string text;
  if (self.rank == 0) {
    int rank = 1;
    while (rank < self.size && board.read(rank) == host) {
      ++rank;
    }
    try {
      door = open_new_door(self, rank == self.size);
      text = door->invitation.to_text();
    } catch (const Error& error) {  // The others are already waiting in the second exchange.
      text = std::string(failure_mark) + to_hex(reason_in(error).substr(0, slot_size / 3));
    }
  }
  board.share(text);
  text = board.read(0);
  if (text.starts_with(failure_mark)) {
    throw make_error(ErrorCode::rendezvous,
                     fmt::format("rank 0 cannot listen: {}",
                                 from_hex(text.substr(failure_mark.size())).value_or("")),
                     {0});
  }
  const std::optional<Invitation> received = Invitation::from_text(text);
  if (!received) {
    fail(ErrorCode::rendezvous,
         "the exchange did not deliver what rank 0 gave it; check that it is in rank order, and "
         "that all run the same release of hocket");
  }
  invitation = *received;
  return door;
}

class AllGatherRendezvous : public RendezvousMethod {
 public:
  AllGatherRendezvous(const Participant& self, AllGather all_gather) {
    AllGatherBoard board(std::move(all_gather), self.size);
    door_ = exchange_invitation(self, board, invitation_);
  }

  std::optional<Door> open() override { return std::exchange(door_, std::nullopt); }
  Directions find(TimePoint /*until*/) override { return {invitation_}; }

 private:
  Invitation invitation_;
  std::optional<Door> door_;
};

class LauncherRendezvous : public RendezvousMethod {
 public:
  LauncherRendezvous(const Participant& self, const BoardOpener& open_board)
      : self_(self), turn_(memory().mutex) {
    Memory& first = memory();
    is_first_ = !std::exchange(first.board_is_spent, true);
    if (is_first_) {
      Invitation invitation;
      door_ = exchange_invitation(self, *open_board(), invitation);
      first.invitation = invitation;
      if (door_) {
        first.address = SocketAddress::local_end_of(door_->tcp);
      }
    } else if (!first.invitation) {
      fail(ErrorCode::rendezvous,
           "the launcher serves a process once, and the first init() failed; use an init method");
    }
  }

  std::optional<Door> open() override {
    if (self_.rank == 0 && !is_first_) {
      const Ip ip = Ip::of(memory().address);
      const bool is_wildcard = memory().invitation->members.front().ips.size() > 1;
      return open_door_at(is_wildcard ? wildcard_ips() : std::vector{ip}, memory().address.port(),
                          *memory().invitation);
    }
    return std::exchange(door_, std::nullopt);
  }

  Directions find(TimePoint /*until*/) override {
    // A rank that is slow to close may still have the port.
    return {memory().invitation, !is_first_};
  }

  void close() override {
    if (!memory().held_port) {
      memory().held_port = hold_port(memory().address);
    }
  }

 private:
  struct Memory {
    std::mutex mutex;
    bool board_is_spent = false;
    std::optional<Invitation> invitation;
    SocketAddress address;
    Descriptor held_port;
  };

  static Memory& memory() {
    static Memory instance;
    return instance;
  }

  const Participant& self_;
  std::lock_guard<std::mutex> turn_;
  bool is_first_ = false;
  std::optional<Door> door_;
};

}  // namespace

std::unique_ptr<RendezvousMethod> all_gather_rendezvous(const Participant& self,
                                                        AllGather all_gather) {
  return std::make_unique<AllGatherRendezvous>(self, std::move(all_gather));
}

std::unique_ptr<RendezvousMethod> launcher_rendezvous(const Participant& self,
                                                      const BoardOpener& open_board) {
  return std::make_unique<LauncherRendezvous>(self, open_board);
}

void fail_in_barrier(const Participant& self) {
  fail(ErrorCode::timeout,
       "init timed out after {} in the launcher's barrier, which does not tell which of the {} "
       "ranks have not called init()",
       describe_duration(self.settings.timeout), self.size);
}

}  // namespace hocket::detail::meeting
