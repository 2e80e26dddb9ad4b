#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>

#include "kernels/crew.hpp"

namespace hocket::detail {

/// Copies pieces for one purpose, with whichever kind of store is quickest. That depends on the
/// processor and on which cores share a cache. A virtual machine hides it, and moves its cores
/// about, so now and then the kind in use is timed against another.
class AdaptiveCopy {
 public:
  /// Into lines that other cores have read. If those are far away, a store that first fetches the
  /// line takes three times as long. Streaming must be clearly quicker, as the readers then go to
  /// memory, and a short burst of it seems quicker than it is, since its end still lies in queues.
  static AdaptiveCopy to_readers(Crew& crew) {
    return {crew, {{Stores::string}, {Stores::cached}, {Stores::streaming, 1.25, 12 << 10}}};
  }
  static AdaptiveCopy to_cache(Crew& crew) { return {crew, {{Stores::string}, {Stores::cached}}}; }
  /// Out of lines that this core writes next.
  static AdaptiveCopy from_tray(Crew& crew) {
    return {crew, {{Stores::string}, {Stores::claiming}}};
  }
  /// Into an output that is too large for the caches. On some processors a core streams slowly.
  static AdaptiveCopy to_memory(Crew& crew) {
    return {crew, {{Stores::streaming}, {Stores::cached, 1.1}, {Stores::string, 1.1}}};
  }

  void operator()(std::byte* to, const std::byte* from, std::size_t bytes) {
    if (bytes >= least_timed_bytes) {
      copy_piece(to, from, bytes);
    } else {
      copy_bytes(to, from, bytes, kinds_[kinds_[0].stores == Stores::streaming ? 1 : 0].stores);
    }
  }

 private:
  static constexpr std::size_t least_timed_bytes = 8192;

  /// It is charged as if it had copied `extra_bytes` more, and taken `factor` times as long.
  struct Kind {
    Stores stores;
    double factor = 1;
    std::size_t extra_bytes = 0;
  };

  AdaptiveCopy(Crew& crew, std::initializer_list<Kind> kinds) : crew_(crew), count_(kinds.size()) {
    std::ranges::copy(kinds, kinds_.begin());
  }
  void copy_piece(std::byte* to, const std::byte* from, std::size_t bytes);
  double cost_of(const Kind& kind, std::byte* to, const std::byte* from, std::size_t bytes);

  Crew& crew_;
  std::array<Kind, 3> kinds_{};  ///< The first is in use.
  std::size_t count_;
  std::size_t challenger_ = 1;
  int until_trial_ = 8;
  bool has_won_once_ = false;
  double cost_to_beat_ = 0;
};

}  // namespace hocket::detail
