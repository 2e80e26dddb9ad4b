#include "native/rdma/pins.hpp"

#include <algorithm>

namespace hocket::detail {

namespace {

constexpr std::size_t window_bytes = 2 << 20;
constexpr std::size_t most_windows = 16;

}  // namespace

std::shared_ptr<Registration> Pins::cover(Endpoint& endpoint, ByteSpan piece,
                                          std::uint64_t access) {
  const std::byte* end = std::to_address(piece.end());
  for (Window& window : windows_) {
    const ByteSpan covered = window.registration->bytes;
    if (window.access == access && covered.data() <= piece.data() &&
        end <= std::to_address(covered.end())) {
      window.was_reused = true;
      return window.registration;
    }
  }
  const ByteSpan part = is_thrashing_ ? ByteSpan() : part_around_(piece.data());
  if (part.empty()) {
    return endpoint.try_to_register(piece, access);
  }
  if (windows_.size() == most_windows) {
    is_thrashing_ = std::ranges::none_of(windows_, &Window::was_reused);
    windows_.pop_front();
  }
  const ByteSpan rest = part.subspan(piece.data() - part.data());
  auto registration =
      endpoint.try_to_register(rest.first(std::min(rest.size(), window_bytes)), access);
  if (registration) {
    windows_.push_back({registration, access});
  }
  return registration;
}

void Pins::clear() {
  windows_.clear();
  is_thrashing_ = false;
}

}  // namespace hocket::detail
