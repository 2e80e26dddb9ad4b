#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/wire.hpp"
#include "rendezvous/methods/methods.hpp"
#include "rendezvous/stream.hpp"

namespace hocket::detail::meeting {

namespace {

/// Speaks as much of the private protocol of PyTorch's TCPStore as start-up needs.
class AgentClient {
 public:
  AgentClient(Endpoint agent, TimePoint deadline) : agent_(std::move(agent)), deadline_(deadline) {}

  void set(const std::string& key, const std::string& value) {
    request(encode(Query::set) + blob(key) + blob(value));
    ping();  // Setting has no reply of its own.
  }

  std::optional<std::string> get(const std::string& key, std::chrono::milliseconds wait) {
    if (!(wait.count() > 0 ? wait_for(key, wait) : has(key))) {
      return std::nullopt;
    }
    request(encode(Query::get) + blob(key));
    std::string last_piece;  // Only a stranger's value has several.
    for (auto left = reply<std::uint64_t>(); left > 0; left -= last_piece.size()) {
      last_piece = reply_bytes(std::min(left, longest_value));
    }
    return last_piece;
  }

 private:
  enum class Query : std::uint8_t {
    validate = 0,
    set = 1,
    get = 3,
    check = 5,
    wait = 6,
    cancel_wait = 12,
    ping = 13
  };
  static constexpr std::uint32_t validation_magic = 0x3C85F7CE;
  static constexpr std::uint8_t keys_exist = 0;
  static constexpr std::uint8_t wait_cancelled = 1;
  static constexpr std::uint64_t longest_value = 4096;

  static std::string blob(const std::string& bytes) {
    return encode(std::uint64_t{bytes.size()}) + bytes;
  }

  bool has(const std::string& key) {
    request(encode(Query::check, std::uint64_t{1}) + blob(key));
    return reply<std::uint8_t>() == keys_exist;
  }

  bool wait_for(const std::string& key, std::chrono::milliseconds wait) {
    request(encode(Query::wait, std::uint64_t{1}) + blob(key));
    if (wait_until_ready(socket_.get(), POLLIN, Clock::now() + wait)) {
      require(reply<std::uint8_t>() == keys_exist);
      return true;
    }
    request(encode(Query::cancel_wait));
    const auto first = reply<std::uint8_t>();  // The key may have come just before the cancelling.
    require((first == keys_exist ? reply<std::uint8_t>() : first) == wait_cancelled);
    return first == keys_exist;
  }

  void ping() {
    constexpr std::uint32_t token = 0x6b636f68;
    request(encode(Query::ping, token));
    require(reply<std::uint32_t>() == token);
  }

  void connect() {
    Backoff backoff;
    std::string problem = "the name does not resolve";
    do {
      for (const Ip& ip : resolve(agent_.host)) {
        socket_ =
            dial(ip.at(agent_.port), std::min(deadline_, Clock::now() + std::chrono::seconds(5)));
        if (socket_) {
          request(encode(Query::validate, validation_magic));
          ping();
          return;
        }
        problem = errno_text(errno);
      }
      backoff.pause(deadline_);
    } while (Clock::now() < deadline_);
    fail(ErrorCode::timeout, "init timed out trying to reach torchrun's store at {}: {}",
         agent_.to_string(), problem);
  }

  void request(const std::string& bytes) {
    if (!socket_) {
      connect();
    }
    require(send_all(socket_.get(), bytes, last_moment()));
  }

  template <class Number>
  Number reply() {
    return *decode<Number>(reply_bytes(sizeof(Number)));
  }

  std::string reply_bytes(std::size_t size) {
    std::string bytes;
    require(receive_up_to(socket_.get(), bytes, size, last_moment()));
    return bytes;
  }

  /// A wait is cancelled, and a failed meeting closed, just after the deadline.
  [[nodiscard]] TimePoint last_moment() const { return deadline_ + std::chrono::seconds(1); }

  void require(Io result) const {
    if (result == Io::timed_out) {
      fail(ErrorCode::timeout, "init timed out waiting for torchrun's store at {} to answer",
           agent_.to_string());
    }
    require(result == Io::done);
  }

  void require(bool understood) const {
    if (!understood) {
      fail(ErrorCode::rendezvous,
           "torchrun's store at {} hung up or gave an unknown answer; if its agent is alive, this "
           "version of PyTorch is not supported: set HOCKET_INIT_METHOD=tcp://HOST:PORT with "
           "another port",
           agent_.to_string());
    }
  }

  Endpoint agent_;
  TimePoint deadline_;
  Descriptor socket_;
};

}  // namespace

Store torchrun_store(const Endpoint& agent, TimePoint deadline) {
  const auto client = std::make_shared<AgentClient>(agent, deadline);
  return {.set = [client](const std::string& key,
                          const std::string& value) { client->set(key, value); },
          .get = [client](const std::string& key,
                          std::chrono::milliseconds wait) { return client->get(key, wait); }};
}

}  // namespace hocket::detail::meeting
