#include "api/arguments.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "api/resized.hpp"
#include "base/errors.hpp"
#include "gpu/gpu_work.hpp"
#include "tensor/access.hpp"
#include "tensor/gpu.hpp"
#include "tensor/impl.hpp"

namespace hocket::detail {

namespace {

constexpr int nothing_in_place = -1;

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace

[[gnu::noinline]] void Arguments::refuse_kind(DType dtype, Device device, std::string_view name,
                                              std::size_t struct_bytes) const {
  const auto type_of = [](DType type, std::size_t bytes) {
    return bytes > 0 ? fmt::format("{}-byte struct", bytes) : std::string(to_string(type));
  };
  if (dtype != dtype_ || struct_bytes != struct_bytes_) {
    refuse("{}: `{}` has dtype {}, expected {} as in `{}`", to_string(verb_), name,
           type_of(dtype, struct_bytes), type_of(dtype_, struct_bytes_), first_name_);
  }
  refuse("{}: `{}` is on {}, expected {} as for `{}`", to_string(verb_), name, to_string(device),
         to_string(device_), first_name_);
}

[[gnu::noinline]] void Arguments::refuse_parts(std::string_view name, std::size_t count, int ranks,
                                               std::optional<std::size_t> part) const {
  refuse("{}: `{}` has {} elements, expected {} for each of {} ranks", to_string(verb_), name,
         items_in(count),
         part ? fmt::format("{}: {}", items_in(*part) * ranks, items_in(*part)) : "an equal part",
         ranks);
}

[[gnu::noinline]] void Arguments::set_struct_size_of(Signature& signature) const {
  if (reduces(verb_)) {
    fail(ErrorCode::unsupported, "{}: `{}` holds structs, which can be moved but not reduced",
         to_string(verb_), first_name_);
  }
  signature.set_struct_size(struct_bytes_);
}

[[gnu::noinline]] void Arguments::refuse_resized(std::string_view name) const {
  refuse("{}: `{}` cannot be resized; only the output of a call that does not reduce can",
         to_string(verb_), name);
}

Tensor Arguments::view_of(Block block) const {
  return Tensor::from_blob(block.data, {block.count}, dtype_, device_);
}

Tensor Arguments::on_gpu(const Tensor& tensor, Access access) {
  std::shared_ptr<GpuWork>& work = operation_.holdings.gpu;
  if (!work) {
    refuse_capture(to_string(verb_), cuda::current_stream(tensor.device()));
    work = std::make_shared<GpuWork>();
  }
  if (operation_.is_async()) {
    work->keep(tensor);
  }
  // A GPU faults on an element that is not aligned.
  const bool is_aligned = address_of(tensor.data_ptr()) % tensor.element_size() == 0;
  if (tensor.numel() == 0 || (tensor.is_contiguous() && is_aligned)) {
    return tensor;
  }
  Tensor packed = work->scratch(tensor.sizes(), tensor.dtype(), device_);
  if (access != Access::write) {
    packed.copy_(tensor);
  }
  if (access != Access::read) {
    work->add_write_back({packed, tensor});
  }
  return packed;
}

[[gnu::noinline]] Block Arguments::from_tensor(const Tensor& tensor, std::string_view name,
                                               Access access) {
  if (tensor.layout() != Layout::strided) {
    fail(ErrorCode::unsupported, "{}: `{}` is sparse, expected a strided tensor", to_string(verb_),
         name);
  }
  check_kind(tensor.dtype(), tensor.device(), name);
  if (access != Access::read && TensorAccess::is_read_only(tensor)) {
    refuse("{}: `{}` is read-only, so it cannot be written", to_string(verb_), name);
  }
  Holdings& holdings = operation_.holdings;
  const auto block_of = [](const Tensor& contiguous) {
    return Block{static_cast<std::byte*>(contiguous.data_ptr()),
                 static_cast<std::size_t>(contiguous.numel())};
  };
  if (operation_.is_async()) {
    holdings.borrows = holdings.borrows || TensorAccess::is_borrowed(tensor);
  }
  const bool is_contiguous = tensor.is_contiguous();
  if (!is_contiguous && access != Access::read && overlaps_itself(tensor)) {
    refuse("{}: `{}` overlaps itself, so it cannot be written", to_string(verb_), name);
  }
  if (device_.type() != DeviceType::cpu) [[unlikely]] {
    return block_of(on_gpu(tensor, access));
  }
  if (is_contiguous) {
    if (operation_.is_async()) {
      holdings.kept.push_back(tensor);
    }
    return block_of(tensor);
  }

  const Tensor& packed = holdings.kept.emplace_back(
      access == Access::write ? Tensor::empty(tensor.sizes(), tensor.dtype(), tensor.device())
                              : tensor.clone());
  if (access != Access::read) {
    holdings.write_backs.push_back({packed, tensor});
  }
  return block_of(packed);
}

void Arguments::check_apart(std::span<const Tensor> outputs, std::string_view name,
                            std::string_view noun) const {
  std::vector<std::size_t> by_address(outputs.size());
  std::iota(by_address.begin(), by_address.end(), 0);
  const auto start_of = [&](std::size_t part) { return address_of(outputs[part].data_ptr()); };
  std::sort(by_address.begin(), by_address.end(),
            [&](std::size_t a, std::size_t b) { return start_of(a) < start_of(b); });
  for (auto part = by_address.begin(); part != by_address.end(); ++part) {
    const std::uintptr_t end = start_of(*part) + extent_in_bytes(outputs[*part]);
    for (auto later = part + 1; later != by_address.end() && start_of(*later) < end; ++later) {
      if (overlap(outputs[*part], outputs[*later])) {
        refuse("{}: {} {} and {} of `{}` overlap, so they cannot both be written", to_string(verb_),
               noun, std::min(*part, *later), std::max(*part, *later), name);
      }
    }
  }
}

[[gnu::noinline]] std::vector<Block> Arguments::from_list(const Argument& list,
                                                          std::string_view name, Access access,
                                                          int ranks) {
  const bool is_nested = list.form == Argument::Form::nested;
  const std::string_view noun = is_nested ? "parts" : "tensors";
  const std::size_t length = is_nested ? list.table->count_parts(list.address) : list.count;
  if (std::cmp_not_equal(length, ranks)) {
    refuse("{}: `{}` has {} {}, expected one for each of {} ranks", to_string(verb_), name, length,
           noun, ranks);
  }
  const auto* tensors = static_cast<const Tensor*>(list.address);
  std::vector<Block> blocks;
  blocks.reserve(length);
  for (std::size_t part = 0; part < length; ++part) {
    blocks.push_back(
        one(is_nested ? list.table->part(list.address, part) : erase(tensors[part]), name, access));
  }
  if (access != Access::read && is_nested) {
    std::vector<Tensor> views;
    std::ranges::transform(blocks, std::back_inserter(views),
                           [&](Block block) { return view_of(block); });
    check_apart(views, name, noun);
  } else if (access != Access::read) {
    check_apart({tensors, length}, name, noun);
  }
  return blocks;
}

std::vector<Tensor> Arguments::present_tensors(const Argument& output, std::string_view name) {
  const ContainerTable& table = *output.table;
  std::vector<Tensor> tensors;
  for (std::size_t part = 0; part < (table.is_list ? table.count_parts(output.address) : 1);
       ++part) {
    const auto& tensor = *static_cast<const Tensor*>(table.part(output.address, part).address);
    require_dense(tensor, to_string(verb_));
    // A list's default tensors stand for no dtype in particular.
    if (!table.is_list || tensor.numel() > 0 || tensor.dtype() != Tensor().dtype()) {
      check_kind(tensor.dtype(), tensor.device(), name);
      tensors.push_back(tensor);
    }
  }
  if (struct_bytes_ > 0) {
    refuse_kind(DType::uint8, {}, name, 0);
  }
  check_apart(tensors, name, "tensors");
  if (device_.type() != DeviceType::cpu) {
    on_gpu(Tensor::empty({0}, dtype_, device_), Access::write);
  }
  return tensors;
}

[[gnu::noinline]] Resizer* Arguments::resized(const Argument& output, std::string_view name,
                                              Parts& input, int input_parts) {
  const ContainerTable& table = *output.table;
  Holdings& holdings = operation_.holdings;
  Parts present;
  if (table.kind.form == Argument::Form::tensor) {
    for (Tensor& tensor : present_tensors(output, name)) {
      present.list.push_back({static_cast<std::byte*>(tensor.data_ptr()),
                              extent_in_bytes(tensor) / tensor.element_size()});
      // So that no deleter of the user's runs under the engine's lock.
      holdings.gpu ? holdings.gpu->keep(tensor) : holdings.kept.push_back(std::move(tensor));
    }
  } else {
    one(table.kind, name, Access::write);
    for (std::size_t part = 0;
         input_parts > 0 && part < (table.is_list ? table.count_parts(output.address) : 1);
         ++part) {
      present.list.push_back(one(table.part(output.address, part), name, Access::write));
    }
  }
  if (!present.list.empty()) {
    separate_parts(input, input_parts, present, 0, nothing_in_place);
  }
  holdings.borrows = true;
  return holdings.resizers
      .emplace_front(std::make_unique<ResizedOutput>(output, dtype_, device_, verb_, holdings))
      .get();
}

[[gnu::noinline]] void Arguments::separate_parts(Parts& input, int input_parts, const Parts& output,
                                                 int output_parts, int in_place) {
  const std::size_t size = element_size(dtype_);
  // Each reaches as far as any before it, so an input needs comparing only with the last to start
  // before its end.
  std::vector<Block> by_address;
  std::ranges::copy_if(output.list, std::back_inserter(by_address), &Block::count);
  std::ranges::sort(by_address, {}, &Block::data);
  for (std::byte* reach = nullptr; Block & block : by_address) {
    reach = std::max(reach, block.data + (block.count * size), std::less());
    block.count = (reach - block.data + size - 1) / size;
  }
  const auto touches_output = [&](std::byte* data, std::size_t count) {
    if (output.list.empty()) {
      return touch({data, count}, {output.first.data, output.first.count * output_parts});
    }
    const auto beyond =
        std::ranges::lower_bound(by_address, data + (count * size), {}, &Block::data);
    return beyond != by_address.begin() && touch({data, count}, *std::prev(beyond));
  };
  const std::byte* own_output =
      in_place == nothing_in_place ? nullptr : output.data(output_parts > 1 ? in_place : 0, size);
  for (int part = 0; part < input_parts; ++part) {
    std::byte* data = input.data(part, size);
    const bool is_in_place = data == own_output && (input_parts == 1 || part == in_place);
    if (is_in_place || !touches_output(data, input.count(part))) {
      continue;
    }
    if (input.list.empty() && input_parts > 1) {
      std::vector<Block> list(input_parts);
      for (int each = 0; each < input_parts; ++each) {
        list[each] = {input.data(each, size), input.first.count};
      }
      input.list = std::move(list);
    }
    const Tensor original = view_of({data, input.count(part)});
    Holdings& holdings = operation_.holdings;
    const Tensor copy =
        holdings.gpu ? holdings.gpu->scratch(original.sizes(), dtype_, device_).copy_(original)
                     : holdings.kept.emplace_back(original.clone());
    (input.list.empty() ? input.first : input.list[part]).data =
        static_cast<std::byte*>(copy.data_ptr());
  }
}

}  // namespace hocket::detail
