#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>

namespace hocket {

/// A key-value store that every rank can reach, through which `init()` tells them where to meet.
///
/// It is used only during `init()`, from the calling thread. Keys start with "hocket/" and values
/// are short printable text, and no secret. What earlier jobs left in it does no harm, but `init()`
/// calls that run at the same time need separate stores or key prefixes. An exception from it ends
/// `init()` with `rendezvous`.
struct Store {
  /// Adds the key, or replaces its value.
  std::function<void(const std::string& key, const std::string& value)> set{};
  /// The key's value, or nothing if it is still missing after `wait`, which may be zero.
  std::function<std::optional<std::string>(const std::string& key, std::chrono::milliseconds wait)>
      get{};
};

/// Fills `all` with the `bytes` bytes at `mine` from every rank, in rank order, as MPI_Allgather
/// does. `init()` calls it twice, and cannot bound the time that it takes.
using AllGather = std::function<void(const void* mine, void* all, std::size_t bytes)>;

}  // namespace hocket
