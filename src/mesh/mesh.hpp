#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "mesh/charter.hpp"
#include "mesh/contacts.hpp"
#include "mesh/early_mail.hpp"
#include "mesh/joining/reception.hpp"
#include "mesh/status_desk.hpp"
#include "mesh/wait_board.hpp"
#include "net/end_watch.hpp"
#include "net/event_loop.hpp"
#include "net/pulse.hpp"
#include "rendezvous/launchers/reports.hpp"
#include "rendezvous/participant.hpp"

namespace hocket::detail {

/// The control plane of one job in one process, shared by all its groups. It routes messages to
/// groups, keeps those for groups that do not exist here yet, and answers for groups that are gone.
/// Peers are numbered as in its Registry. Thread-safe.
class Mesh : private Contacts::Observer {
 public:
  /// A group. The network thread only leaves deliveries with it, so that no group can hold up the
  /// others' news.
  class Recipient {
   public:
    using Delivery = std::function<void(Recipient&)>;

    virtual ~Recipient() = default;

    // For the network thread. Neither waits.
    virtual void leave(Delivery delivery) = 0;
    /// Whether all that were left have been run. Otherwise it is asked again shortly.
    virtual bool try_to_run_deliveries() = 0;
    /// A delivery that is about to be left will probably fail the group.
    virtual void foresee_failure() {}

    // For deliveries.
    virtual void on_message(int peer, Message message, Descriptor attached) = 0;
    virtual void on_stream(int peer, Stream stream, Conduit conduit) = 0;
    virtual void on_departure(int peer, Departure departure) = 0;
    virtual void on_setback(int peer, int error) = 0;
    virtual void on_silence(int peer) = 0;
    [[nodiscard]] virtual Notes own_notes() = 0;
  };

  Mesh(meeting::Participant self, Roster roster);
  ~Mesh() override;

  [[nodiscard]] Registry& registry() { return registry_; }
  [[nodiscard]] const JobKeys& keys() const { return keys_; }
  [[nodiscard]] const meeting::Participant& participant() const { return self_; }
  [[nodiscard]] Duration host_timeout() const { return liveness_.host_timeout(); }
  [[nodiscard]] Reception& reception() { return reception_; }
  [[nodiscard]] EventLoop& loop() { return loop_; }
  [[nodiscard]] WaitBoard& waits() { return waits_; }

  /// A world of one listens only once this has been called: for that key, or else for the job's. It
  /// stays on loopback unless it was given an interface. Both throw if they cannot.
  void start_listening(const std::function<Key(const Peer&)>& key_for = {});
  /// Makes `address` this process's own, unless it is that already.
  void listen_also_at(const SocketAddress& address, const Key& key);
  /// The text that lets a newcomer find the group's members.
  std::string invitation_to(const Charter& charter);

  /// Who will take newcomers in, as far as the program has shown.
  enum class Healer : std::uint8_t { nobody, program, elastic };
  void note_healer(Healer healer);
  /// From now on `report` reaches the launcher.
  void become_launchers_job();
  void report(Report news) const;

  void attach(Charter charter, Recipient& recipient);
  /// The others have gone on without this process, so newcomers should not wait here.
  void note_left_out_of(GroupId group);
  /// Returns once the recipient cannot be called again.
  void detach(GroupId group);

  /// Runs `task` as a delivery to `group`, if that is still attached after `delay`.
  void deliver_after(Duration delay, GroupId group, const std::function<void()>& task);
  /// The same, soon after the TCP connection of `socket` has ended.
  void deliver_on_end_of(std::weak_ptr<const Descriptor> socket, GroupId group,
                         std::function<void()> task);

  void connect(int peer);
  void send(int peer, GroupId group, const Message& message,
            std::shared_ptr<const Descriptor> attached = {});
  void open_stream(int peer, GroupId group, Stream stream);

  /// Tells `neighbours`, and every member that is connected now or later, so that none of them can
  /// see this process end without knowing why. After `detach`, these notes answer for the group.
  void leave_word(GroupId group, const Notes& notes, std::vector<int> neighbours);

  /// Waits until what was sent would outlast this process. The usual limit is enough for a
  /// handshake with a live peer, and short enough for `abort()` beside a stopped one.
  void flush(Duration limit = std::chrono::milliseconds(250));

 private:
  struct Address {
    Recipient* recipient = nullptr;  ///< Null once it has closed.
    Charter charter;
    std::vector<int> sorted_members;
    bool is_left_out = false;
    bool is_being_reminded = false;
    std::string last_word;

    [[nodiscard]] bool has_member(int peer) const;
  };

  void on_connected(int peer) override;
  void on_letter(int peer, Letter letter, Descriptor attached) override;
  void on_stream(int peer, GroupId group, Stream stream, Conduit conduit) override;
  void on_departure(int peer, Departure departure) override;
  void on_setback(int peer, int error, std::optional<GroupId> group) override;
  void on_silence(int peer) override;
  void on_visitor(std::shared_ptr<Connection> connection, Letter letter) override;
  /// Null unless this process is in an open group of that lineage.
  [[nodiscard]] const Charter* latest_of(GroupId lineage) const;
  [[nodiscard]] std::optional<Notice> objection_to(GroupId lineage,
                                                   const Application& newcomer) const;
  [[nodiscard]] std::string write_invitation(const Charter& charter) const;
  [[nodiscard]] Introduction introduce_job();
  void report_status(std::shared_ptr<Connection> connection);
  void route(GroupId group, EarlyMail::Item item);
  void deliver(int peer, GroupId group, Recipient::Delivery delivery);
  void foretell_failure(int peer);
  void deliver_to_all(int peer, const Recipient::Delivery& delivery);
  void remind(GroupId group);
  void post(std::function<void(Contacts&)> task);

  meeting::Participant self_;
  JobKeys keys_;
  Registry registry_;
  std::atomic<Healer> healer_ = Healer::nobody;
  bool is_launchers_job_ = false;
  Liveness liveness_;
  WaitBoard waits_;
  std::unordered_map<GroupId, Address> groups_;
  std::deque<GroupId> closed_groups_;  ///< Oldest first.
  EarlyMail early_mail_;
  EndWatch end_watch_;
  std::optional<Contacts> contacts_;
  std::optional<StatusDesk> status_desk_;
  Reception reception_{loop_,
                       {[this](GroupId lineage, const Application& newcomer, const Connection&) {
                         return objection_to(lineage, newcomer);
                       }}};
  EventLoop loop_;
  Pulse pulse_{loop_};
};

}  // namespace hocket::detail
