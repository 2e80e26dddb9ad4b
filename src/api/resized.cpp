#include "api/resized.hpp"

#include <numeric>
#include <utility>

#include "base/errors.hpp"
#include "gpu/gpu_work.hpp"
#include "tensor/access.hpp"

namespace hocket::detail {

namespace {

/// The sizes go by the call's own verb and dtype, so that a rank in another call is told what it
/// is.
class SizesFirst final : public Phases {
 public:
  SizesFirst(Call& call, int rank, int size)
      : call_(call),
        own_(call.signature.verb == Verb::all_to_all ? size : 1),
        theirs_(call.signature.verb == Verb::broadcast ? 1 : size) {
    for (int part = 0; part < std::ssize(own_); ++part) {
      own_[part].count = call.input.count(part);
    }
    const std::size_t elements = sizeof(Size) / element_size(call.signature.dtype);
    swap_.signature = call.signature;
    swap_.signature.count = elements;
    swap_.input.first = {reinterpret_cast<std::byte*>(own_.data()), elements};
    swap_.output.first = {reinterpret_cast<std::byte*>(theirs_.data()), elements};
    if (call.signature.verb == Verb::broadcast) {
      swap_.input = swap_.output = rank == call.signature.root ? swap_.input : swap_.output;
    }
  }

  Call& current() override { return has_swapped_ ? call_ : swap_; }

  bool advance() override {
    if (std::exchange(has_swapped_, true)) {
      return false;
    }
    if (call_.resizer == nullptr) {  // The root of a broadcast.
      call_.count_parts();
      return true;
    }
    std::vector<std::uint64_t> counts;
    std::ranges::transform(theirs_, std::back_inserter(counts), &Size::count);
    call_.resizer->fit(call_, counts);
    return true;
  }

 private:
  /// Whole elements of every dtype.
  struct Size {
    std::uint64_t count = 0;
    std::uint64_t padding = 0;
  };

  Call& call_;
  Call swap_;
  std::vector<Size> own_;
  std::vector<Size> theirs_;
  bool has_swapped_ = false;
};

}  // namespace

void swap_sizes_first(Operation& operation, int rank, int size) {
  operation.call.signature.traits |= trait::resized;
  operation.holdings.phases = std::make_unique<SizesFirst>(operation.call, rank, size);
}

ResizedOutput::ResizedOutput(const Argument& output, Claim claim, DType dtype, Device device,
                             Verb verb, const Holdings& holdings)
    : claim_(std::move(claim)),
      container_(const_cast<void*>(output.address)),
      table_(*output.table),
      dtype_(dtype),
      device_(device),
      verb_(verb),
      holdings_(holdings),
      elements_per_item_(std::max<std::size_t>(table_.kind.struct_bytes, 1)) {}

Block ResizedOutput::reserve_tensor(Tensor& tensor, std::size_t count) {
  if (std::cmp_not_equal(tensor.numel(), count) || tensor.dtype() != dtype_ ||
      tensor.device() != device_ || !tensor.is_contiguous() || TensorAccess::is_read_only(tensor) ||
      reinterpret_cast<std::uintptr_t>(tensor.data_ptr()) % tensor.element_size() != 0) {
    Tensor old = std::exchange(tensor, Tensor::empty({count}, dtype_, device_));
    if (holdings_.gpu) {
      holdings_.gpu->discard({std::exchange(old, {})});
    }
  }
  return {static_cast<std::byte*>(tensor.data_ptr()), count};
}

Block ResizedOutput::reserve_part(std::size_t index, std::size_t count) {
  try {
    if (table_.kind.form == Argument::Form::tensor) {
      const void* handle = table_.part(container_, index).address;
      return reserve_tensor(*static_cast<Tensor*>(const_cast<void*>(handle)), count);
    }
    table_.reserve(container_, index, items_in(count));
  } catch (const std::exception& error) {
    fail(ErrorCode::system, "{}: cannot allocate {} x {} for a resized output: {}",
         to_string(verb_), to_string(dtype_), count, error.what());
  }
  const Argument part = table_.part(container_, index);
  return {static_cast<std::byte*>(const_cast<void*>(part.address)), part.count};
}

std::byte* ResizedOutput::resize_part(std::size_t index, std::size_t count) {
  const Block present = reserve_part(index, count);
  if (present.count < count) {
    table_.resize(container_, index, items_in(count));
  }
  return present.data;
}

void ResizedOutput::fit(Call& call, std::span<const std::uint64_t> counts) {
  std::vector<Block> blocks;
  if (table_.is_list) {
    table_.set_part_count(container_, counts.size());
    for (const std::uint64_t count : counts) {
      blocks.push_back({resize_part(blocks.size(), count), count});
    }
  } else {
    std::byte* next = resize_part(0, std::reduce(counts.begin(), counts.end()));
    for (const std::uint64_t count : counts) {
      blocks.push_back({std::exchange(next, next + (count * element_size(dtype_))), count});
    }
  }
  if (verb_ == Verb::broadcast || verb_ == Verb::scatter) {
    call.output.first = blocks.front();
    call.input.first = call.input.first.data == nullptr ? blocks.front() : call.input.first;
  } else {
    call.output.list = std::move(blocks);
  }
  call.resizer = nullptr;
  call.count_parts();
}

std::byte* ResizedOutput::reserve(std::size_t count) {
  received_ = reserve_part(0, count);
  return received_.data;
}

bool ResizedOutput::extend(const std::byte* end) {
  if (end <= received_.data + (received_.count * element_size(dtype_))) {
    return false;
  }
  const std::size_t item_bytes = elements_per_item_ * element_size(dtype_);
  const std::size_t items = (end - received_.data + item_bytes - 1) / item_bytes;
  table_.resize(container_, 0, items);
  received_.count = items * elements_per_item_;
  return true;
}

}  // namespace hocket::detail
