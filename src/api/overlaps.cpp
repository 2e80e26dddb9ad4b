#include "api/overlaps.hpp"

#include <algorithm>
#include <functional>

#include "api/view.hpp"
#include "base/errors.hpp"
#include "gpu/gpu_work.hpp"

namespace hocket::detail {

Footprint footprint_of(const Argument& argument) {
  const Argument part = argument.form == Argument::Form::resized
                            ? argument.table->part(argument.address, 0)
                            : argument;
  if (part.form == Argument::Form::tensor) {
    return Footprint::of(*static_cast<const Tensor*>(part.address));
  }
  if (part.form == Argument::Form::view) {
    return static_cast<const View*>(part.address)->footprint();
  }
  return {static_cast<std::byte*>(const_cast<void*>(part.address)),
          part.count * element_size(part.dtype)};
}

void visit_overlaps(std::span<const Footprint> buffers,
                    const std::function<bool(std::size_t, std::size_t)>& visit) {
  std::vector<std::pair<std::byte*, std::size_t>> by_address;
  for (std::size_t index = 0; index < buffers.size(); ++index) {
    if (buffers[index].item_bytes > 0) {
      by_address.emplace_back(buffers[index].begin(), index);
    }
  }
  std::ranges::sort(by_address, {}, [](const auto& entry) { return entry.first; });
  for (auto one = by_address.begin(); one != by_address.end(); ++one) {
    std::byte* const end = buffers[one->second].end();
    for (auto later = one + 1; later != by_address.end() && std::less()(later->first, end);
         ++later) {
      const auto [first, second] = std::minmax(one->second, later->second);
      if (overlap(buffers[first], buffers[second]) && visit(first, second)) {
        return;
      }
    }
  }
}

std::optional<std::pair<std::size_t, std::size_t>> find_overlap(
    std::span<const Footprint> outputs) {
  std::optional<std::pair<std::size_t, std::size_t>> found;
  visit_overlaps(outputs, [&](std::size_t first, std::size_t second) {
    found.emplace(first, second);
    return true;
  });
  return found;
}

// Each reaches as far as any before it, so an input needs comparing only with the last to start
// before its end.
WrittenRuns::WrittenRuns(std::vector<std::span<std::byte>> runs) : by_address_(std::move(runs)) {
  std::erase_if(by_address_, [](std::span<std::byte> run) { return run.empty(); });
  std::ranges::sort(by_address_, {}, &std::span<std::byte>::data);
  std::byte* reach = nullptr;
  for (std::span<std::byte>& run : by_address_) {
    reach = std::max(reach, run.data() + run.size(), std::less());
    run = {run.data(), reach};
  }
}

bool WrittenRuns::touch(std::span<std::byte> bytes) const {
  const auto beyond = std::ranges::lower_bound(by_address_, bytes.data() + bytes.size(), {},
                                               &std::span<std::byte>::data);
  return !bytes.empty() && beyond != by_address_.begin() &&
         std::less()(bytes.data(), beyond[-1].data() + beyond[-1].size());
}

std::byte* copy_for(Holdings& holdings, std::span<std::byte> bytes, Device device) {
  const Sizes sizes{std::ssize(bytes)};
  Tensor copy;
  if (device == Device()) {
    copy = Tensor::empty(sizes, DType::uint8);
    holdings.stand_ins.push_back({{bytes.data(), bytes.size()}, copy, true, false});
  } else {
    copy = holdings.gpu->scratch(sizes, DType::uint8, device);
    copy.copy_(Tensor::from_blob(bytes.data(), sizes, DType::uint8, device));
  }
  return static_cast<std::byte*>(copy.data_ptr());
}

void separate_transfers(std::span<const TransferInvocation> batch, Operation& operation) {
  std::vector<Footprint> outputs(batch.size());
  std::vector<std::span<std::byte>> runs;
  for (std::size_t index = 0; index < batch.size(); ++index) {
    if (const Transfer& transfer = operation.transfers[index]; batch[index].verb == Verb::recv) {
      const Footprint& output = outputs[index] = footprint_of(batch[index].data);
      runs.push_back(transfer.resizer != nullptr ? std::span(output.begin(), output.end())
                                                 : std::span(transfer.data, transfer.bytes()));
    }
  }
  if (const auto both = runs.size() > 1 ? find_overlap(outputs) : std::nullopt) {
    refuse("batch: the outputs of transfers {} and {} overlap, so they cannot both be written",
           both->first, both->second);
  }
  const WrittenRuns written(std::move(runs));
  for (Transfer& send : operation.transfers) {
    if (send.signature.verb == Verb::send && written.touch({send.data, send.bytes()})) {
      send.data = copy_for(operation.holdings, {send.data, send.bytes()}, send.device);
    }
  }
}

}  // namespace hocket::detail
