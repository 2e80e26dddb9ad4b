#include "buffers.hpp"

#include <algorithm>

#include "tensor.hpp"

namespace hocket::python {

namespace {

using detail::Argument;
using Parts = std::vector<Argument>;

const Parts& parts_at(const void* address) { return *static_cast<const Parts*>(address); }

constexpr detail::ContainerTable table_of_parts{
    .is_list = true,
    .count_parts = [](const void* parts) { return parts_at(parts).size(); },
    .part = [](const void* parts, std::size_t index) { return parts_at(parts)[index]; }};

}  // namespace

const Array& Buffers::add(nb::handle object, const char* name, bool is_written) {
  const Array& array = arrays_.emplace_front(object, name, is_written);
  follow(array.stream());
  return array;
}

void Buffers::follow(const std::optional<cuda::Stream>& producer) {
  if (producer && !stream_) {
    stream_ = producer;
  } else if (producer && stream_ && producer != stream_) {
    stream_->wait(cuda::Event(*producer));
  }
}

Argument Buffers::from_own_type(nb::handle object, const char* name, Use use, bool may_be_list) {
  kept_.push_front(nb::borrow(object));
  if (nb::isinstance<PyTensor>(object)) {
    const PyTensor& own = nb::cast<const PyTensor&>(object);
    if (own.sources) {
      for (const Array& source : *own.sources) {
        follow(source.stream());
      }
    } else if (own.tensor.device().type() == DeviceType::cuda) {
      follow(cuda::current_stream(own.tensor.device()));
    }
    return detail::erase(own.tensor);
  }
  if (!nb::isinstance<PyResized>(object)) {
    return add(object, name, use == Use::written).argument();
  }
  auto& output = nb::cast<PyResized&>(object);
  if (use != Use::written || (output.is_list && !may_be_list)) {
    refuse(std::string("`") + name + "` cannot be " +
           (use == Use::written ? "a resized list" : "resized"));
  }
  if (output.device.type() == DeviceType::cuda) {
    gpu_of_resized_ = output.device;
  }
  // Always new storage, since arrays may still view the last call's.
  output.arrived.assign(1, Tensor::empty({0}, output.dtype, output.device));
  return output.is_list ? argument_of(hocket::Buffers(resized(output.arrived)))
                        : argument_of(Buffer(resized(output.arrived.front())));
}

Argument Buffers::one(nb::handle object, const char* name, Use use) {
  if (use == Use::ignored) {
    return {};
  }
  return nb::inst_check(object) ? from_own_type(object, name, use, false)
                                : add(object, name, use == Use::written).argument();
}

Argument Buffers::per_rank(nb::handle object, const char* name, Use use) {
  if (use != Use::ignored && nb::inst_check(object)) {
    return from_own_type(object, name, use, true);
  }
  if (use == Use::ignored ||
      (!nb::isinstance<nb::list>(object) && !nb::isinstance<nb::tuple>(object))) {
    return one(object, name, use);
  }
  List& list = lists_.emplace_front();
  std::vector<const Array*> arrays;
  for (const nb::handle part : object) {
    arrays.push_back(&add(part, name, use == Use::written));
    list.parts.push_back(arrays.back()->argument());
  }
  if (std::ranges::any_of(list.parts, &Argument::struct_bytes) ||
      std::ranges::count(list.parts, Argument::Form::tensor, &Argument::form) == 0) {
    return {.address = &list.parts, .table = &table_of_parts, .form = Argument::Form::nested};
  }
  // Only as tensors can strided parts be checked for overlap.
  std::ranges::transform(arrays, std::back_inserter(list.tensors), &Array::as_tensor);
  return argument_of(hocket::Buffers(list.tensors));
}

Argument Buffers::source(nb::handle object, const char* name) {
  if (!nb::inst_check(object) || !nb::isinstance<PyResized>(object)) {
    return one(object, name, Use::read);
  }
  auto& output = nb::cast<PyResized&>(object);
  if (output.source.is_none()) {
    refuse("the root's `data` has nothing to send, expected resized(array)");
  }
  output.arrived.clear();
  std::vector<Tensor>& held = lists_.emplace_front().tensors;
  return argument_of(
      Buffer(resized(held.emplace_back(add(output.source, name, false).as_tensor()))));
}

bool Buffers::needs_write_back() const {
  return std::ranges::any_of(arrays_, &Array::needs_write_back);
}

void Buffers::write_back() const {
  for (const Array& array : arrays_) {
    if (array.needs_write_back()) {
      array.write_back();
    }
  }
}

}  // namespace hocket::python
