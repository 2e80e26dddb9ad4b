#include "api/arguments.hpp"

#include <algorithm>
#include <utility>

#include "api/overlaps.hpp"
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

Block block_of(const Tensor& contiguous) {
  return {static_cast<std::byte*>(contiguous.data_ptr()),
          static_cast<std::size_t>(contiguous.numel())};
}

}  // namespace

std::size_t length_of_list(const Argument& list) {
  return list.form == Argument::Form::nested ? list.table->count_parts(list.address) : list.count;
}

Argument part_of_list(const Argument& list, std::size_t index) {
  return list.form == Argument::Form::nested
             ? list.table->part(list.address, index)
             : erase(static_cast<const Tensor*>(list.address)[index]);
}

[[gnu::noinline]] void Arguments::refuse_kind(Kind kind, std::string_view name) const {
  if (!kind.has_type_of(kind_)) {
    refuse("{}: `{}` has dtype {}, expected {} as in `{}`", to_string(verb_), name,
           describe_type(kind.dtype, kind.struct_bytes, kind.layout),
           describe_type(kind_.dtype, kind_.struct_bytes, kind_.layout), first_name_);
  }
  refuse("{}: `{}` is on {}, expected {} as for `{}`", to_string(verb_), name,
         to_string(kind.device), to_string(kind_.device), first_name_);
}

[[gnu::noinline]] void Arguments::refuse_parts(std::string_view name, std::size_t count, int ranks,
                                               std::optional<std::size_t> part) const {
  refuse("{}: `{}` has {} elements, expected {} for each of {} ranks", to_string(verb_), name,
         items_in(count),
         part ? fmt::format("{}: {}", items_in(*part) * ranks, items_in(*part)) : "an equal part",
         ranks);
}

[[gnu::noinline]] void Arguments::set_struct_of(Signature& signature) const {
  if (reduces(verb_) && (signature.traits & trait::by_function) == 0) {
    fail(ErrorCode::unsupported,
         "{}: `{}` has dtype {}, which can be moved but not reduced, unless `op` is a function",
         to_string(verb_), first_name_,
         describe_type(kind_.dtype, kind_.struct_bytes, kind_.layout));
  }
  signature.struct_bytes = kind_.struct_bytes;
  signature.layout = kind_.layout;
}

[[gnu::noinline]] void Arguments::refuse_resized(std::string_view name) const {
  refuse("{}: `{}` cannot be resized; only the output of a call that does not reduce can",
         to_string(verb_), name);
}

Tensor Arguments::on_gpu(const Tensor& tensor, std::string_view name, Access access) {
  if (!tensor.is_contiguous()) {
    check_not_overlapping(Footprint::of(tensor), name, access);
  }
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
  Tensor packed = work->scratch(tensor.sizes(), tensor.dtype(), kind_.device);
  if (access != Access::write) {
    packed.copy_(tensor);
  }
  if (access != Access::read) {
    work->add_write_back({packed, tensor});
  }
  return packed;
}

void Arguments::check_writable(bool is_read_only, std::string_view name, Access access) const {
  if (is_read_only && access != Access::read) {
    refuse("{}: `{}` is read-only, so it cannot be written", to_string(verb_), name);
  }
}

void Arguments::check_not_overlapping(const Footprint& items, std::string_view name,
                                      Access access) const {
  if (access != Access::read && overlaps_itself(items)) {
    refuse("{}: `{}` overlaps itself, so it cannot be written", to_string(verb_), name);
  }
}

[[gnu::noinline]] Block Arguments::stand_in_for(Footprint items, std::string_view name,
                                                Access access) {
  check_not_overlapping(items, name, access);
  const Tensor packed =
      Tensor::empty({items.packed_bytes() / element_size(kind_.dtype)}, kind_.dtype);
  operation_.holdings.stand_ins.push_back(
      {std::move(items), packed, access != Access::write, access != Access::read});
  return block_of(packed);
}

[[gnu::noinline]] Block Arguments::from_tensor(const Tensor& tensor, std::string_view name,
                                               Access access) {
  if (tensor.layout() != Layout::strided) {
    fail(ErrorCode::unsupported, "{}: `{}` is sparse, expected a strided tensor", to_string(verb_),
         name);
  }
  check_kind({tensor.dtype(), tensor.device()}, name);
  check_writable(TensorAccess::is_read_only(tensor), name, access);
  Holdings& holdings = operation_.holdings;
  if (operation_.is_async()) {
    holdings.borrows = holdings.borrows || TensorAccess::is_borrowed(tensor);
  }
  if (kind_.device != Device()) [[unlikely]] {
    return block_of(on_gpu(tensor, name, access));
  }
  if (operation_.is_async()) {
    holdings.kept.push_back(tensor);
  }
  return tensor.is_contiguous() ? block_of(tensor)
                                : stand_in_for(Footprint::of(tensor), name, access);
}

[[gnu::noinline]] Block Arguments::from_view(const View& view, std::string_view name,
                                             Access access) {
  check_kind({view.dtype, view.device, view.struct_bytes, view.layout}, name);
  check_writable(view.is_read_only, name, access);
  const std::size_t count = view.count() * std::max(view.struct_bytes, 1U);
  if (view.data == nullptr && count > 0) {
    refuse("{}: `{}` is a null pointer to {} elements", to_string(verb_), name, view.count());
  }
  operation_.holdings.borrows = true;
  if (view.device != Device()) {
    return block_of(on_gpu(view.to_tensor(), name, access));
  }
  if (count == 0 || (view.is_contiguous() && (view.fields.empty() || access == Access::read))) {
    return {view.data, count};
  }
  return stand_in_for(view.footprint(), name, access);
}

void Arguments::check_apart(std::span<const Footprint> outputs, std::string_view name,
                            std::string_view noun) const {
  if (const auto both = find_overlap(outputs)) {
    refuse("{}: {} {} and {} of `{}` overlap, so they cannot both be written", to_string(verb_),
           noun, both->first, both->second, name);
  }
}

[[gnu::noinline]] std::vector<Block> Arguments::from_list(const Argument& list,
                                                          std::string_view name, Access access,
                                                          int ranks) {
  const std::string_view noun = list.form == Argument::Form::nested ? "parts" : "tensors";
  const std::size_t length = length_of_list(list);
  if (std::cmp_not_equal(length, ranks)) {
    refuse("{}: `{}` has {} {}, expected one for each of {} ranks", to_string(verb_), name, length,
           noun, ranks);
  }
  std::vector<Block> blocks;
  std::vector<Footprint> outputs;
  blocks.reserve(length);
  outputs.reserve(access != Access::read ? length : 0);
  for (std::size_t index = 0; index < length; ++index) {
    const Argument part = part_of_list(list, index);
    blocks.push_back(one(part, name, access));
    if (access != Access::read) {
      outputs.push_back(footprint_of(part));
    }
  }
  check_apart(outputs, name, noun);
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
      check_kind({tensor.dtype(), tensor.device()}, name);
      tensors.push_back(tensor);
    }
  }
  if (kind_.struct_bytes > 0) {
    refuse_kind({}, name);
  }
  std::vector<Footprint> outputs;
  std::ranges::transform(tensors, std::back_inserter(outputs), Footprint::of);
  check_apart(outputs, name, "tensors");
  if (kind_.device != Device()) {
    on_gpu(Tensor::empty({0}, kind_.dtype, kind_.device), name, Access::write);
  }
  return tensors;
}

[[gnu::noinline]] Resizer* Arguments::resized(const Argument& output, std::string_view name,
                                              Parts& input, int input_parts) {
  const ContainerTable& table = *output.table;
  Holdings& holdings = operation_.holdings;
  // Before it is looked at, since another call may be changing it.
  Claim claim(output.address, verb_, name);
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
      .emplace_front(std::make_unique<ResizedOutput>(output, std::move(claim), kind_.dtype,
                                                     kind_.device, verb_, holdings))
      .get();
}

[[gnu::noinline]] void Arguments::separate_parts(Parts& input, int input_parts, const Parts& output,
                                                 int output_parts, int in_place) {
  const std::size_t size = element_size(kind_.dtype);
  std::vector<std::span<std::byte>> runs;
  runs.reserve(output.list.size());
  for (const Block& part : output.list) {
    runs.emplace_back(part.data, part.count * size);
  }
  if (output.list.empty()) {
    runs.emplace_back(output.first.data, output.first.count * output_parts * size);
  }
  const WrittenRuns written(std::move(runs));
  const std::byte* own_output =
      in_place == nothing_in_place ? nullptr : output.data(output_parts > 1 ? in_place : 0, size);
  for (int part = 0; part < input_parts; ++part) {
    const std::span bytes(input.data(part, size), input.count(part) * size);
    const bool is_in_place = bytes.data() == own_output && (input_parts == 1 || part == in_place);
    if (is_in_place || !written.touch(bytes)) {
      continue;
    }
    if (input.list.empty() && input_parts > 1) {
      std::vector<Block> list(input_parts);
      for (int each = 0; each < input_parts; ++each) {
        list[each] = {input.data(each, size), input.first.count};
      }
      input.list = std::move(list);
    }
    (input.list.empty() ? input.first : input.list[part]).data =
        copy_for(operation_.holdings, bytes, kind_.device);
  }
}

}  // namespace hocket::detail
