#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>

#include "hocket/tensor.hpp"
#include "mesh/members.hpp"
#include "native/shm/shared_memory.hpp"

namespace hocket::detail {

/// The memory behind `shared_empty`: this rank's, which it lends, and its peers', which it reads in
/// place. A region goes to a peer the first time that peer needs it.
class Regions {
 public:
  struct Loan {
    enum class State { impossible, being_arranged, ready };

    State state = State::impossible;
    std::uint32_t region = 0;
    std::size_t offset = 0;
  };

  explicit Regions(const Members& members) : members_(members) {}

  Tensor allocate(const Sizes& sizes, DType dtype);
  [[nodiscard]] bool empty() const { return own_.empty(); }

  /// Whether `peer` can reach these bytes where they lie.
  Loan arrange(int peer, const std::byte* data, std::size_t bytes);
  /// Puts these bytes out of every peer's reach, for good.
  void take_back(std::uint32_t region, std::size_t offset, std::size_t bytes);
  /// Where a loan from `peer` lies here. Throws if it is out of bounds.
  [[nodiscard]] std::byte* locate(int peer, std::uint32_t region, std::size_t offset,
                                  std::size_t bytes) const;

  void on_message(int peer, const Sharing& sharing, const Descriptor& attached);
  void unmap_borrowed() { borrowed_.clear(); }

 private:
  struct Own {
    std::uint32_t id;
    std::size_t bytes;
    std::weak_ptr<SharedMemory> memory;  ///< Expires with the tensor.
    std::unordered_map<int, Loan::State> offered_to;
  };

  void forget_freed();

  const Members& members_;
  std::uint32_t last_id_ = Sharing::mailbox_segment;
  std::map<const std::byte*, Own> own_;  ///< By address.
  std::map<std::pair<int, std::uint32_t>, std::shared_ptr<SharedMemory>> borrowed_;
};

}  // namespace hocket::detail
