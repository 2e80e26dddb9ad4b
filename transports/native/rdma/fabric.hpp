#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <unordered_map>

#include "base/clock.hpp"
#include "base/descriptor.hpp"
#include "native/rdma/endpoint.hpp"

namespace hocket::detail {

/// A process's one endpoint, shared by the links of all its groups. Whoever waits on a link polls
/// it, and a thread of its own does so while nobody else does.
class Fabric {
 public:
  /// Random, and the first word of every message to its client, so that no stranger can send one.
  using Token = std::uint64_t;

  /// A link. All of these run under the lock, on any thread.
  class Client {
   public:
    virtual ~Client() = default;
    virtual void on_message(ByteSpan message) = 0;
    /// Does what is left over or due. Says whether something was refused, and wants another try.
    virtual bool tend(TimePoint now) = 0;
    /// It must drop its registrations, and take its operations as lost.
    virtual void on_endpoint_closing() = 0;
    /// There is a new one, or else the fabric has failed.
    virtual void on_endpoint_replaced() = 0;
  };

  /// Room for a payload that cannot be read or lent where it lies.
  struct Stage {
    std::vector<std::byte> bytes = std::vector<std::byte>(Endpoint::longest_read);
    std::shared_ptr<Registration> registration{};
    bool is_taken = false;
  };
  struct GiveBackStage {
    void operator()(Stage* stage) const { stage->is_taken = false; }
  };
  using StageLease = std::unique_ptr<Stage, GiveBackStage>;

  /// The one that this process has on `adapter`, or else a new one. Throws `system`.
  static std::shared_ptr<Fabric> on(const Adapter& adapter);
  explicit Fabric(Adapter adapter);
  Fabric(const Fabric&) = delete;
  ~Fabric();

  [[nodiscard]] const Adapter& adapter() const { return adapter_; }
  /// The caller is about to sleep, or has left something that only a timer can move.
  void hand_over();

  /// All below need it.
  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  Token attach(Client& client);
  void detach(Token token) { clients_.erase(token); }

  [[nodiscard]] bool has_failed() const { return failure_.has_value(); }
  /// Throws if the fabric has failed, as do `poll` and `registration_of`.
  Endpoint& endpoint();
  /// Counts the endpoints that it has had, from 1.
  [[nodiscard]] std::uint32_t generation() const { return generation_; }
  [[nodiscard]] TimePoint opened_at() const { return opened_at_; }
  void poll();
  /// Stops every operation, at both ends. The links then repeat what was lost.
  void replace_endpoint() noexcept;

  StageLease take_stage();
  const std::shared_ptr<Registration>& registration_of(Stage& stage);

 private:
  /// How long the thread may wait, and for what besides its bell.
  struct Pause {
    Duration longest{};
    std::optional<int> signal{};
  };

  bool receive();
  bool tend();
  void change_endpoint_to(std::unique_ptr<Endpoint> next);
  Pause stand_in();
  void keep_watch();

  Adapter adapter_;
  std::mutex mutex_;
  std::unique_ptr<Endpoint> endpoint_;
  std::uint32_t generation_ = 1;
  std::optional<std::string> failure_;
  std::list<Stage> stages_;
  std::unordered_map<Token, Client*> clients_;
  TimePoint opened_at_;

  // The thread's own.
  TimePoint last_event_;
  int false_alarms_ = 0;  ///< Signals since then.

  std::atomic<bool> was_polled_ = false;  ///< By a caller, since the thread last looked.
  std::atomic<bool> is_tending_due_ = false;
  std::atomic<bool> is_stopping_ = false;
  Descriptor bell_;
  std::thread thread_;
};

}  // namespace hocket::detail
