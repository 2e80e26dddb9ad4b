#include "api/arguments.hpp"

#include <algorithm>
#include <numeric>

#include "base/errors.hpp"
#include "gpu/gpu_work.hpp"
#include "tensor/access.hpp"
#include "tensor/gpu.hpp"

namespace hocket::detail {

namespace {

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace

[[gnu::noinline]] void Arguments::refuse_kind(DType dtype, Device device,
                                              std::string_view name) const {
  if (dtype != dtype_) {
    refuse("{}: `{}` has dtype {}, expected {} as in `{}`", to_string(verb_), name,
           to_string(dtype), to_string(dtype_), first_name_);
  }
  refuse("{}: `{}` is on {}, expected {} as for `{}`", to_string(verb_), name, to_string(device),
         to_string(device_), first_name_);
}

[[gnu::noinline]] void Arguments::refuse_parts(std::string_view name, std::size_t count, int ranks,
                                               std::optional<std::size_t> part) const {
  refuse("{}: `{}` has {} elements, expected {} for each of {} ranks", to_string(verb_), name,
         count, part ? fmt::format("{}: {}", *part * ranks, *part) : "an equal part", ranks);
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

void Arguments::check_apart(std::span<const Tensor> outputs, std::string_view name) const {
  std::vector<std::size_t> by_address(outputs.size());
  std::iota(by_address.begin(), by_address.end(), 0);
  const auto start_of = [&](std::size_t part) { return address_of(outputs[part].data_ptr()); };
  std::sort(by_address.begin(), by_address.end(),
            [&](std::size_t a, std::size_t b) { return start_of(a) < start_of(b); });
  for (auto part = by_address.begin(); part != by_address.end(); ++part) {
    const std::uintptr_t end = start_of(*part) + extent_in_bytes(outputs[*part]);
    for (auto later = part + 1; later != by_address.end() && start_of(*later) < end; ++later) {
      if (overlap(outputs[*part], outputs[*later])) {
        refuse("{}: tensors {} and {} of `{}` overlap, so they cannot both be written",
               to_string(verb_), std::min(*part, *later), std::max(*part, *later), name);
      }
    }
  }
}

[[gnu::noinline]] std::vector<Block> Arguments::from_list(const Argument& list,
                                                          std::string_view name, Access access,
                                                          int ranks) {
  const std::span tensors(static_cast<const Tensor*>(list.address), list.count);
  if (std::ssize(tensors) != ranks) {
    refuse("{}: `{}` has {} tensors, expected one for each of {} ranks", to_string(verb_), name,
           tensors.size(), ranks);
  }
  std::vector<Block> blocks;
  blocks.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    blocks.push_back(from_tensor(tensor, name, access));
  }
  if (access != Access::read) {
    check_apart(tensors, name);
  }
  return blocks;
}

[[gnu::noinline]] void Arguments::separate_parts(Parts& input, int input_parts, const Parts& output,
                                                 int output_parts, int in_place) {
  const std::size_t size = element_size(dtype_);
  const auto touches_output = [&](std::byte* data, std::size_t count) {
    const auto touches = [&](const Block& block) { return touch({data, count}, block); };
    return output.list.empty() ? touches({output.first.data, output.first.count * output_parts})
                               : std::any_of(output.list.begin(), output.list.end(), touches);
  };
  const std::byte* own_output = output.data(output_parts > 1 ? in_place : 0, size);
  for (int part = 0; part < input_parts; ++part) {
    std::byte* data = input.data(part, size);
    const bool is_in_place = data == own_output && (input_parts == 1 || part == in_place);
    if (is_in_place || !touches_output(data, input.count(part))) {
      continue;
    }
    if (input.list.empty()) {
      std::vector<Block> list(input_parts);
      for (int each = 0; each < input_parts; ++each) {
        list[each] = {input.data(each, size), input.first.count};
      }
      input.list = std::move(list);
    }
    const auto count = static_cast<std::int64_t>(input.count(part));
    const Tensor original = Tensor::from_blob(data, {count}, dtype_, device_);
    Holdings& holdings = operation_.holdings;
    const Tensor copy = holdings.gpu
                            ? holdings.gpu->scratch({count}, dtype_, device_).copy_(original)
                            : holdings.kept.emplace_back(original.clone());
    input.list[part].data = static_cast<std::byte*>(copy.data_ptr());
  }
}

}  // namespace hocket::detail
