#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <utility>

#include "native/rdma/endpoint.hpp"
#include "native/rdma/rdma.hpp"

namespace hocket::detail {

/// The registrations of one group's present collective. Each costs a device a command, so one
/// covers a window of several pieces. None outlasts the call, so none outlives its memory.
class Pins {
 public:
  explicit Pins(PartFinder part_around) : part_around_(std::move(part_around)) {}

  /// Only for the thread that runs the collective. Null if that memory cannot be registered.
  std::shared_ptr<Registration> cover(Endpoint& endpoint, ByteSpan piece, std::uint64_t access);
  void clear();

  /// Of all the group's links, since each holds a window.
  int loans = 0;
  static constexpr int most_loans = 16;

 private:
  struct Window {
    std::shared_ptr<Registration> registration;
    std::uint64_t access = 0;
    bool was_reused = false;
  };

  PartFinder part_around_;
  std::deque<Window> windows_;  ///< Oldest first.
  bool is_thrashing_ = false;   ///< The call takes turns among more parts than there are windows.
};

}  // namespace hocket::detail
