#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "hocket/store.hpp"

namespace hocket {

/// Settings for `init()`. One that is left empty comes from the variable named beside it.
struct Options {
  /// HOCKET_CHANNEL: "auto" (the default), "shm", "tcp", "rdma", "gloo" or "nccl".
  std::string channel{};
  /// HOCKET_TIMEOUT: how long `init()` and each operation may wait. The default is 10 minutes.
  std::optional<std::chrono::nanoseconds> timeout{};
  /// HOCKET_INIT_METHOD: where the ranks meet, such as "tcp://host:port", or the `invitation()`
  /// of a running job. The default is to ask the launcher.
  std::string init_method{};
  /// RANK, or the launcher's equivalent.
  std::optional<int> rank{};
  /// WORLD_SIZE, or the launcher's equivalent.
  std::optional<int> world_size{};
  /// HOCKET_INTERFACE: the network interface that other hosts should use to reach this rank. Large
  /// transfers are spread over a list of them, such as "eth0,eth1".
  std::string interface{};
  /// HOCKET_PORT_RANGE: the ports to listen on, such as "30000-30100"; one per process.
  std::string port_range{};
  /// HOCKET_SECRET: what every connection must prove it knows. Without it, ranks must be one
  /// user's, and between hosts the launcher or ~/.config/hocket/key supplies one.
  std::string secret{};
  /// HOCKET_TRACE: a folder in which to write a timeline for Perfetto.
  std::string trace{};
  /// Start from the caller's own store, instead of an init method or the launcher.
  std::optional<Store> store{};
  /// Start from the caller's own all-gather likewise, as a program that uses MPI itself should.
  AllGather all_gather{};
  /// HOCKET_THREADS: how many threads may share this rank's large copies and reductions. The
  /// default is 1.
  std::optional<int> threads{};
  /// HOCKET_HOST_TIMEOUT: how long another host's kernel may be silent before its ranks count as
  /// lost. A process that is busy or stopped never trips it. The default is 60 seconds.
  std::optional<std::chrono::nanoseconds> host_timeout{};
  /// HOCKET_ENCRYPT: TLS on every TCP connection, or on none. The default is TLS between hosts.
  std::optional<bool> encrypt{};
};

}  // namespace hocket
