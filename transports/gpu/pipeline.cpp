#include "gpu/pipeline.hpp"

#include <algorithm>

#include "tensor/gpu.hpp"

namespace hocket::detail {

namespace {

// Nothing overlaps the first copy or the last, so rounds should be many; but a copy much shorter
// than the least of these sizes is all overhead.
constexpr std::size_t rounds_wanted = 8;
constexpr std::size_t least_round_bytes = std::size_t{256} << 10U;
constexpr std::size_t most_round_bytes = std::size_t{2} << 20U;
constexpr std::size_t least_piece_bytes = std::size_t{16} << 10U;

}  // namespace

Pipeline::Cut::Cut(std::size_t count, DType dtype, int parts) : element_bytes(element_size(dtype)) {
  const std::size_t wanted = std::clamp(count * element_bytes / rounds_wanted,
                                        least_round_bytes / parts, most_round_bytes / parts);
  const std::size_t bytes =
      std::max<std::size_t>(wanted / least_piece_bytes, 1) * least_piece_bytes;
  piece = std::clamp<std::size_t>(count, 1, bytes / element_bytes);
  rounds = std::max<std::size_t>((count + piece - 1) / piece, 1);
}

std::size_t Pipeline::Cut::share(std::size_t count, std::size_t round) const {
  return std::min(piece, count - std::min(count, round * piece));
}

Pipeline::Pipeline(GpuContext& context, Cut cut, int pieces)
    : context_(context), cut_(cut), room_bytes_(cut.piece * cut.element_bytes * pieces) {}

void Pipeline::copy_to_host(std::byte* piece, Block part, std::size_t round) {
  if (const std::size_t count = cut_.share(part.count, round)) {
    cuda_runtime().copy_async(piece, part.data + (round * cut_.piece * cut_.element_bytes),
                              count * cut_.element_bytes, handle_of(context_.to_host));
    has_copied_ = true;
  }
}

void Pipeline::copy_to_gpu(Block part, const std::byte* piece, std::size_t round) {
  if (const std::size_t count = cut_.share(part.count, round)) {
    cuda_runtime().copy_async(part.data + (round * cut_.piece * cut_.element_bytes), piece,
                              count * cut_.element_bytes, handle_of(context_.to_gpu));
    has_copied_ = true;
  }
}

void Pipeline::note_copies(Room& room, const cuda::Stream& stream) {
  if (std::exchange(has_copied_, false)) {
    room.copied.emplace(stream);
  }
}

bool Pipeline::is_copied(Room& room) {
  if (room.copied && !room.copied->is_completed()) {
    context_.expect_news();
    return false;
  }
  room.copied.reset();
  return true;
}

// After a failure the rooms are not given back, since copies may still be under way.
Progress Pipeline::advance() {
  bool moved = false;
  for (; unloaded_ < carried_ && is_copied(room_of(unloaded_)); ++unloaded_, moved = true) {
    context_.pinned.give_back(room_of(unloaded_).memory, room_bytes_);
  }
  for (; loading_ < std::min(cut_.rounds, unloaded_ + rooms_.size()); ++loading_, moved = true) {
    Room& room = room_of(loading_);
    room.memory = context_.pinned.take(room_bytes_, context_.device);
    load(loading_, room.memory);
    note_copies(room, context_.to_host);
  }
  if (!is_carrying() && started_ < loading_ && is_copied(room_of(started_))) {
    start_carrying(started_, room_of(started_).memory);
    ++started_;
    moved = true;
  }
  if (is_carrying()) {
    const Progress progress = carry();
    moved = moved || progress != Progress::stalled;
    if (progress == Progress::finished) {
      Room& room = room_of(carried_);
      unload(carried_++, room.memory);
      note_copies(room, context_.to_gpu);
    }
  }
  if (unloaded_ == cut_.rounds) {
    return Progress::finished;
  }
  return moved ? Progress::moved : Progress::stalled;
}

}  // namespace hocket::detail
