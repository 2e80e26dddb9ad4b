#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cluster/network.hpp"
#include "hocket/hocket.hpp"
#include "rendezvous/participant.hpp"

namespace hocket::test {

using namespace std::chrono_literals;

/// A whole job in one process: the library's own start-up, engine, failure logic, mesh and
/// transports, over simulated sockets and a simulated clock. Shared memory is real. The seed picks
/// the hosts, the channel, the network's conditions and every delay.
class Cluster {
 public:
  static constexpr Duration timeout = 5s;

  /// Calls `scenario` for each seed, in a process of its own, since killed ranks are never unwound.
  /// HOCKET_TEST_SEED and HOCKET_TEST_ROUNDS replace the first seed and the count.
  static void for_seeds(int count, const std::function<void(Cluster&)>& scenario);
  /// Says whether it passed.
  static bool for_seed(int seed, const std::function<void(Cluster&)>& scenario);

  explicit Cluster(int seed);

  /// Runs `body` in each process, and returns once all have ended or been stopped for good. Once
  /// only.
  void run_processes(int count, const std::function<void(int)>& body);
  /// The same for ranks that meet first.
  void run(int ranks, const std::function<void(Communicator&)>& body);

  /// The calling process, as it would be set up to be `rank` of `size`.
  detail::meeting::Participant participant(int rank, int size);
  /// What `init()` does. Without an invitation, ranks meet at process 0's host.
  Communicator init(detail::meeting::Participant self, const std::string& invitation = {});
  /// Before running, for a test that must tell connections apart.
  void stay_in_the_clear() { settings_.encryption = detail::Encryption::never; }

  // A rank may do these to itself. Killing then never returns.
  void kill(int rank, Duration delay = {});
  void stop(int rank, Duration delay = {}, std::optional<Duration> length = {});
  /// For code of the user's that takes a while.
  void sleep(Duration length) { scheduler_.sleep(length); }

  [[nodiscard]] TimePoint now() const { return scheduler_.now(); }
  Scheduler& scheduler() { return scheduler_; }
  Network& network() { return network_; }
  Dice& dice() { return scheduler_.dice(); }
  /// What the library would have written to stderr.
  static std::vector<std::string>& warnings();

 private:
  void after(Duration delay, std::function<void()> event);

  Scheduler scheduler_;
  Network network_;
  detail::Settings settings_{
      dice().one_in(4) ? detail::ChannelKind::tcp : detail::ChannelKind::automatic, timeout};
  bool is_crowded_ = !dice().one_in(8);  ///< Spinning changes little here, and costs real time.
  std::set<int> gone_;
};

/// The error that `call` throws, if any.
std::optional<Error> error_of(const std::function<void()>& call);

}  // namespace hocket::test
