#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>

namespace race {

/// What to time. The operation has hocket's name for it, or is "ping_pong".
struct Workload {
  std::string operation;
  std::string dtype;
  std::size_t count = 0;   ///< Elements in one rank's part.
  std::size_t offset = 0;  ///< Bytes by which the buffers miss their alignment.
  bool shared = false;     ///< Whether the input lies in memory from `allocate_shared`.

  bool operator==(const Workload&) const = default;
};

/// Where the operation works in place, `out` is `in`.
struct Buffers {
  std::byte* in = nullptr;
  std::byte* out = nullptr;
  std::size_t in_count = 0;
  std::size_t out_count = 0;
};

/// One call of the operation, given its root. Reductions are sums.
using Call = std::function<void(int root)>;

/// One round trip between an even rank and the next.
template <class Send, class Receive>
Call ping_pong(int rank, Send send, Receive receive) {
  return [=](int /*root*/) {
    if (rank % 2 == 0) {
      send();
      receive();
    } else {
      receive();
      send();
    }
  };
}

/// For the libraries that lack the type. It truncates, which is exact for the loop's values.
inline void sum_bfloat16(void* sum, const void* a, const void* b, std::size_t count) {
  const auto widened = [](const void* values, std::size_t index) {
    return std::bit_cast<float>(std::uint32_t{static_cast<const std::uint16_t*>(values)[index]}
                                << 16U);
  };
  for (std::size_t index = 0; index < count; ++index) {
    static_cast<std::uint16_t*>(sum)[index] =
        std::bit_cast<std::uint32_t>(widened(a, index) + widened(b, index)) >> 16U;
  }
}

/// A library under test.
class Contender {
 public:
  virtual ~Contender() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  virtual void barrier() = 0;
  /// Empty if the library has no such operation.
  virtual Call prepare(const Workload& workload, const Buffers& buffers) = 0;
  /// Valid until the next call.
  virtual std::byte* allocate_shared(std::size_t /*bytes*/) {
    throw std::runtime_error("this library has no shared tensors");
  }
};

/// The folder in which the driver listens, from RACE_FOLDER.
std::string race_folder();

/// Times what the driver asks for until it hangs up. Between requests the rank sleeps in a read, so
/// that all contenders can stay started and take short turns. Throws if a result is wrong.
void serve(Contender& contender);

}  // namespace race
