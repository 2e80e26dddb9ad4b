#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "api/claim.hpp"
#include "engine/operation.hpp"
#include "hocket/buffer.hpp"

namespace hocket::detail {

/// The caller's container behind `resized`. It is changed under the engine's lock.
class ResizedOutput final : public Resizer {
 public:
  /// `dtype` and `device` are those of any tensors that it makes.
  ResizedOutput(const Argument& output, Claim claim, DType dtype, Device device, Verb verb,
                const Holdings& holdings);

  void fit(Call& call, std::span<const std::uint64_t> counts) override;
  std::byte* reserve(std::size_t count) override;
  bool extend(const std::byte* end) override;

 private:
  /// Returns what is there already.
  Block reserve_part(std::size_t index, std::size_t count);
  Block reserve_tensor(Tensor& tensor, std::size_t count);
  std::byte* resize_part(std::size_t index, std::size_t count);
  /// Rounded up, so that whatever a peer announces has room.
  [[nodiscard]] std::size_t items_in(std::size_t count) const {
    return (count + elements_per_item_ - 1) / elements_per_item_;
  }

  Claim claim_;
  void* container_;
  const ContainerTable& table_;
  DType dtype_;
  Device device_;
  Verb verb_;
  const Holdings& holdings_;
  std::size_t elements_per_item_;
  Block received_;  ///< As far as a receive has extended it.
};

/// Has the ranks tell each other their sizes before the operation's call, which is a broadcast, an
/// all_gather or an all_to_all.
void swap_sizes_first(Operation& operation, int rank, int size);

}  // namespace hocket::detail
