#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "gpu/gpu_context.hpp"

namespace hocket::detail {

/// Takes GPU data through the host channel in rounds. Each round has a room in pinned memory, and
/// while one is on the wire the next is being copied off the GPU and the last one onto it.
///
/// Derived classes say what a round is. The tensors must be ready for use.
class Pipeline {
 public:
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  virtual ~Pipeline() = default;

  Progress advance();
  /// Whether it waits for the host channel, and not just for copies.
  [[nodiscard]] bool is_carrying() const { return started_ > carried_; }

 protected:
  /// How to cut `parts` parts, the longest of `count` elements. Ranks that agree on those cut
  /// alike.
  struct Cut {
    Cut(std::size_t count, DType dtype, int parts);
    /// How many of a part's elements go in `round`.
    [[nodiscard]] std::size_t share(std::size_t count, std::size_t round) const;

    std::size_t piece;   ///< The most elements of one part in a round.
    std::size_t rounds;  ///< At least one, since an empty round still checks the call.
    std::size_t element_bytes;
  };

  /// A room has space for `pieces` pieces.
  Pipeline(GpuContext& context, Cut cut, int pieces);

  /// Queues the copies that fill the room, with `copy_to_host`.
  virtual void load(std::size_t round, std::byte* room) = 0;
  virtual void start_carrying(std::size_t round, std::byte* room) = 0;
  virtual Progress carry() = 0;
  /// Queues the copies that empty it, with `copy_to_gpu`.
  virtual void unload(std::size_t round, std::byte* room) = 0;

  // Both copy the round's share of a part on the GPU.
  void copy_to_host(std::byte* piece, Block part, std::size_t round);
  void copy_to_gpu(Block part, const std::byte* piece, std::size_t round);

  [[nodiscard]] GpuContext& context() const { return context_; }
  [[nodiscard]] const Cut& cut() const { return cut_; }

 private:
  struct Room {
    std::byte* memory = nullptr;
    std::optional<cuda::Event> copied;
  };

  Room& room_of(std::size_t round) { return rooms_[round % rooms_.size()]; }
  void note_copies(Room& room, const cuda::Stream& stream);
  bool is_copied(Room& room);

  GpuContext& context_;
  Cut cut_;
  std::size_t room_bytes_;
  std::array<Room, 3> rooms_;
  bool has_copied_ = false;
  // How many rounds have reached each stage.
  std::size_t loading_ = 0;
  std::size_t started_ = 0;
  std::size_t carried_ = 0;
  std::size_t unloaded_ = 0;
};

}  // namespace hocket::detail
