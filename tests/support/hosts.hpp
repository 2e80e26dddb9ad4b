#pragma once

#include <string>
#include <vector>

namespace hocket::test {

/// Hosts for a test: network namespaces on one bridge, with no way out. They need root, and vanish
/// with this object and the processes inside them.
class Hosts {
 public:
  explicit Hosts(int count);
  Hosts(const Hosts&) = delete;
  Hosts& operator=(const Hosts&) = delete;
  ~Hosts();

  /// False if the system refused to make them.
  explicit operator bool() const { return made_; }

  /// The address of the host's `eth0`.
  static std::string address(int host);
  /// Moves the calling thread, and the threads and processes that it starts, to `host`.
  void enter(int host) const;
  /// Runs a shell command on `host`, and tells whether it succeeded.
  [[nodiscard]] bool run(int host, const std::string& command) const;
  /// Drops all traffic between `host` and the others from now on, in silence.
  void unplug(int host) const;
  void plug_in(int host) const;

 private:
  std::vector<int> namespaces_;  // The hosts, then the one that holds the bridge.
  bool made_ = false;
};

/// Skips the calling test for want of `privilege`, or fails it if CI is set. Return afterwards.
void skip_without(const std::string& privilege);

}  // namespace hocket::test
