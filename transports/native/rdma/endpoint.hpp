#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "native/rdma/adapters.hpp"
#include "native/rdma/libfabric.hpp"

namespace hocket::detail {

using ByteSpan = std::span<const std::byte>;

/// Where a peer can read.
struct RemotePlace {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
};

/// Registered memory. It must end before its endpoint does.
struct Registration {
  Fid<fid_mr> handle;
  ByteSpan bytes;
  std::uintptr_t origin = 0;  ///< What the provider counts a peer's addresses from.

  [[nodiscard]] RemotePlace place_of(const std::byte* inside) const {
    return {reinterpret_cast<std::uintptr_t>(inside) - origin, fi_mr_key(handle.get())};
  }
};

/// Counts posted operations. It may outlive whoever posted them.
struct Tally {
  std::function<void()> on_completion;  ///< Empty once nobody cares.
  int pending = 0;
  int error = 0;  ///< The last.
};

/// One libfabric endpoint for reliable datagrams, with all that it needs. Messages may come in any
/// order, and some are lost if a connection breaks. One thread at a time may use it, and nothing
/// moves unless one polls.
///
/// Closing it is the only way, on every provider, to be sure that an operation has stopped.
class Endpoint {
 public:
  static constexpr std::size_t longest_read = 1 << 20;
  static constexpr std::size_t pinned_memory_needed = 256 << 20;

  static void state_needs(fi_info& hints);

  /// Throws `system`.
  explicit Endpoint(const Adapter& adapter);
  Endpoint(const Endpoint&) = delete;
  ~Endpoint();

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] std::size_t longest_message() const { return longest_message_; }
  [[nodiscard]] bool can_read() const { return can_read_; }
  fi_addr_t resolve(const std::string& address);

  /// `access` has FI_READ to read into it, and FI_REMOTE_READ to lend it. Null if that is refused.
  std::shared_ptr<Registration> try_to_register(ByteSpan bytes, std::uint64_t access);
  /// The same for the library's own memory. Throws `system`.
  std::shared_ptr<Registration> register_own(ByteSpan bytes, std::uint64_t access);

  // Each returns false if it must be tried again, with any error in the tally.
  bool send(fi_addr_t to, ByteSpan head, ByteSpan body, const std::shared_ptr<Tally>& tally);
  bool read(fi_addr_t from, RemotePlace place, std::span<std::byte> into,
            const Registration& registration, const std::shared_ptr<Tally>& tally);

  /// Says whether anything had completed.
  bool poll(const std::function<void(ByteSpan)>& on_message);
  /// A descriptor that becomes readable when it is time to poll, if the provider has one.
  [[nodiscard]] std::optional<int> signal() const { return signal_; }
  /// False if it is time already.
  bool arm_signal();
  /// Stops every operation, if the provider lets that precede the end of its registrations. Only
  /// destruction may follow.
  void stop_early();

 private:
  static constexpr std::size_t receive_slots = 64;
  static constexpr std::size_t send_slots = 128;

  /// A buffer, and the context of the one operation that it is used for.
  struct Slot {
    std::byte* buffer = nullptr;
    std::shared_ptr<Tally> tally;  ///< Null for a receive.
  };

  void open_queue();
  int register_into(Registration& registration, ByteSpan bytes, std::uint64_t access);
  bool post(const std::shared_ptr<Tally>& tally, const auto& operation);
  void post_receives();
  void complete(Slot& slot, int error);

  Adapter adapter_;
  std::size_t longest_message_;
  bool can_read_;
  std::vector<std::byte> buffers_;
  std::array<Slot, receive_slots + send_slots> slots_;
  std::vector<Slot*> free_slots_;
  std::vector<Slot*> idle_receives_;
  Fid<fid_fabric> fabric_;
  Fid<fid_domain> domain_;
  Fid<fid_av> peers_;
  Fid<fid_cq> queue_;
  std::shared_ptr<Registration> registered_buffers_;
  Fid<fid_ep> endpoint_;
  std::optional<int> signal_;
  std::string address_;
  std::unordered_map<std::string, fi_addr_t> resolved_;
};

}  // namespace hocket::detail
