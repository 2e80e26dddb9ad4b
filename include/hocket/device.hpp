#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>

#include "hocket/export.hpp"

namespace hocket {

enum class DeviceType : std::uint8_t { cpu, cuda };

enum class Layout : std::uint8_t { strided, sparse_coo };

/// Where a tensor's memory lives: `cpu`, `cuda` (the thread's current GPU) or `cuda:1`.
class HOCKET_API Device {
 public:
  /// The CPU.
  constexpr Device() noexcept = default;
  constexpr Device(DeviceType type) noexcept : type_(type) {}
  /// Throws `invalid_argument` for an index that `type` cannot have.
  Device(DeviceType type, int index);
  /// Reads "cpu", "cuda" or "cuda:1", in any case. Throws `invalid_argument`.
  explicit Device(std::string_view text);

  [[nodiscard]] constexpr DeviceType type() const noexcept { return type_; }
  /// The GPU's number, or -1 where none was given.
  [[nodiscard]] constexpr int index() const noexcept { return index_; }

  friend constexpr bool operator==(Device, Device) noexcept = default;

 private:
  DeviceType type_ = DeviceType::cpu;
  int index_ = -1;
};

/// The text that the matching parser reads.
HOCKET_API std::string to_string(Device device);
HOCKET_API std::string_view to_string(DeviceType type) noexcept;
HOCKET_API std::string_view to_string(Layout layout) noexcept;

/// Read a name in any case. Throw `invalid_argument`, listing the choices.
HOCKET_API DeviceType parse_device_type(std::string_view text);
HOCKET_API Layout parse_layout(std::string_view text);

HOCKET_API std::ostream& operator<<(std::ostream& out, Device device);
HOCKET_API std::ostream& operator<<(std::ostream& out, DeviceType type);
HOCKET_API std::ostream& operator<<(std::ostream& out, Layout layout);

}  // namespace hocket

template <>
struct std::hash<hocket::Device> {
  std::size_t operator()(hocket::Device device) const noexcept {
    return (static_cast<std::size_t>(device.index()) << 8U) |
           static_cast<std::size_t>(device.type());
  }
};
