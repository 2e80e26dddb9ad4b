#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "mesh/correspondence.hpp"
#include "mesh/messages.hpp"
#include "mesh/registry.hpp"
#include "net/acceptor.hpp"
#include "net/dialler.hpp"

namespace hocket::detail {

/// How another process is known to have ended.
enum class Departure {
  exited,    ///< It said goodbye.
  died,      ///< Its connections closed without one.
  vanished,  ///< It was gone before we first connected, so we cannot tell which.
};

/// This process's connections to the others, opened on first use. Peers are numbered as in the
/// Registry. Lives on the event loop's thread.
///
/// Two ranks may dial each other at once. Each then keeps writing to the connection it had first,
/// so messages stay in order, and a peer has departed only when all its connections have ended. One
/// that is reset is made again, and no message is lost with it.
class Contacts {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    /// Whatever is sent from here precedes any other news of this process.
    virtual void on_connected(int peer) = 0;
    virtual void on_letter(int peer, Letter letter, Descriptor attached) = 0;
    virtual void on_stream(int peer, GroupId group, Stream stream, Conduit conduit) = 0;
    virtual void on_departure(int peer, Departure departure) = 0;
    /// Of a stream of `group`, or else of the control connection.
    virtual void on_setback(int peer, int error, std::optional<GroupId> group) = 0;
    /// Its host has not answered for the host timeout. It may yet come back.
    virtual void on_silence(int peer) = 0;
    /// A connection that began with something other than a greeting.
    virtual void on_visitor(std::shared_ptr<Connection> connection, Letter letter) = 0;
  };

  Contacts(EventLoop& loop, Registry& registry, const Liveness& liveness, Encryption encryption,
           Observer& observer);
  /// Says goodbye.
  ~Contacts();

  void accept_from(Listeners listeners, const Key& key);
  [[nodiscard]] Credentials credentials_for(int peer) const;

  void connect(int peer);
  void send(int peer, std::string frame, std::shared_ptr<const Descriptor> attached = {});
  void open_stream(int peer, GroupId group, Stream stream);

  [[nodiscard]] std::vector<int> connected_peers() const;
  [[nodiscard]] std::optional<Departure> departure_of(int peer) const;
  [[nodiscard]] bool is_silent(int peer) const;
  /// Whether a peer could miss something if this process ended now. The greeting on a connection
  /// that is still being made counts too.
  [[nodiscard]] bool has_unsent() const;

 private:
  struct Line {
    std::shared_ptr<Connection> connection;
    std::uint64_t name;
  };
  struct Contact {
    std::vector<Line> lines;
    std::uint64_t lines_dialled = 0;
    std::shared_ptr<Dialler> dialler;
    std::list<std::shared_ptr<Dialler>> stream_diallers;
    Correspondence letters;
    bool owes_receipt = false;
    bool greeted = false;
    bool said_goodbye = false;
    bool is_silent = false;
    bool was_reset = false;               ///< And the dialler is to find out what that meant.
    std::shared_ptr<Departure> presumed;  ///< While we listen for last words.
    std::optional<Departure> departure;
  };

  /// A link does without a further flow that cannot be had.
  void give_up_flow(int peer, const SocketAddress& address, int error);
  void await_hello(const std::shared_ptr<Connection>& connection);
  void adopt(int peer, Line line);
  void drop_line(int peer, std::uint64_t name);
  void on_frame(int peer, const std::string& frame, Descriptor attached);
  void on_numbered(int peer, const Numbered& numbered);
  void on_end(int peer, std::uint64_t line, Connection::Ending ending, int error);
  void presume_ended(int peer);
  void await_last_words(int peer, int turns);
  void depart(int peer, Departure departure);
  void keep_watch_on(int peer);
  void look_for_silence();
  void note_silence(int peer, bool is_silent);

  EventLoop& loop_;
  Registry& registry_;
  Liveness liveness_;
  Encryption encryption_;
  Observer& observer_;
  bool has_warned_of_interface_ = false;
  std::unordered_map<int, Contact> contacts_;
  std::list<std::shared_ptr<Connection>> unnamed_;
  std::list<Acceptor> acceptors_;
  bool keeps_watch_ = false;  ///< Once there is a peer on another host.
  std::shared_ptr<char> alive_ = std::make_shared<char>();
};

}  // namespace hocket::detail
