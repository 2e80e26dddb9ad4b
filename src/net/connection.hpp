#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/descriptor.hpp"
#include "net/conduit.hpp"
#include "net/event_loop.hpp"
#include "net/handshake.hpp"

namespace hocket::detail {

/// A socket that first authenticates its peer and then carries frames, each with an optional
/// descriptor if it is a Unix socket. It lives on the event loop's thread, and calls no handler
/// once its owner has dropped it.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  enum class Ending {
    hung_up,   ///< The peer's socket closed, after all that it had sent.
    refused,   ///< Nothing listens there, or not a rank of this job.
    silenced,  ///< The network gave up, which says nothing about the peer.
  };

  struct Handlers {
    std::function<void()> on_authenticated;
    std::function<void(const std::string& frame, Descriptor attached)> on_frame;
    std::function<void(Ending ending, int error)> on_end;
  };

  /// `socket` may still be connecting.
  Connection(EventLoop& loop, Descriptor socket, Handshake::Role role,
             const Credentials& credentials);

  void start(Handlers handlers);
  /// For a new owner. May be called from a handler.
  void set_handlers(Handlers handlers);

  /// Only once authenticated. A descriptor is left out where it cannot travel, and a frame whose
  /// descriptor has to wait may be overtaken.
  void send(const std::string& frame, std::shared_ptr<const Descriptor> attached = {});
  /// The same for a long one that goes to many, and has been through `encode` already.
  void send_encoded(std::shared_ptr<const std::string> bytes);
  [[nodiscard]] const Handshake& handshake() const { return handshake_; }
  /// Whether the peer has proved the key. TLS may still be to come.
  [[nodiscard]] bool has_proof() const { return handshake_.state() == Handshake::State::accepted; }
  [[nodiscard]] bool has_unsent() const { return !outbox_.empty(); }
  /// Whether the other end's kernel may lack something that was sent.
  [[nodiscard]] bool has_unacknowledged() const;
  [[nodiscard]] bool is_unix() const { return is_unix_; }
  void allow_frames_of(std::size_t bytes) { longest_frame_ = bytes; }
  [[nodiscard]] const Descriptor& socket() const { return conduit_.socket(); }

  /// Ends the connection's own use of the socket. It never reads ahead, so no byte is lost.
  Conduit release();

 private:
  struct Parcel {
    std::shared_ptr<const std::string> bytes;
    std::shared_ptr<const Descriptor> attached;
    std::size_t written = 0;
    int refusals = 0;
  };

  void write(std::string bytes, std::shared_ptr<const Descriptor> attached = {});
  void write_what_fits();
  ssize_t write_some(const Parcel& parcel);
  ssize_t read_some(char* bytes, std::size_t most);
  void read_what_came();
  /// Reads up to `size` bytes into `inbox_`, and says whether they are all there.
  bool fill_inbox(std::size_t size);
  bool advance_handshake();
  bool finish_handshake();
  bool read_frame();
  void end(Ending ending, int error);

  EventLoop& loop_;
  Conduit conduit_;
  std::optional<EventLoop::Watch> watch_;
  bool is_unix_;
  Handshake handshake_;
  std::shared_ptr<const Handlers> handlers_;
  std::deque<Parcel> outbox_;
  std::size_t longest_frame_ = std::size_t{1} << 20U;
  bool is_authenticated_ = false;
  bool awaiting_room_ = false;
  int write_error_ = 0;
  std::string inbox_;
  Descriptor attached_;
};

}  // namespace hocket::detail
