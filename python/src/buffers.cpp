#include "buffers.hpp"

#include <algorithm>

#include "api/bindings.hpp"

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
  return fill(output, name);
}

void Buffers::empty(PyResized& output, const char* name) const {
  if (output.is_pending() || std::ranges::count(arrivals_, output.arrived) > 0) {
    refuse(std::string("`") + name +
           "` is a resized output that another call or transfer has yet to fill");
  }
  output.arrived.reset();
}

Argument Buffers::fill(PyResized& output, const char* name) {
  empty(output, name);
  if (output.device.type() == DeviceType::cuda) {
    gpu_of_resized_ = output.device;
  }
  // Always new storage, since arrays may still view the last call's.
  output.arrived = arrivals_.emplace_back(std::make_shared<Arrival>());
  std::vector<Tensor>& parts = output.arrived->parts;
  parts.push_back(Tensor::empty({0}, output.dtype, output.device));
  return output.is_list ? argument_of(hocket::Buffers(resized(parts)))
                        : argument_of(Buffer(resized(parts.front())));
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
  Parts& parts = lists_.emplace_front();
  for (const nb::handle part : object) {
    parts.push_back(add(part, name, use == Use::written).argument());
  }
  return {.address = &parts, .table = &table_of_parts, .form = Argument::Form::nested};
}

Argument Buffers::received(nb::handle output) {
  if (!nb::isinstance<PyResized>(output)) {
    return one(output, "out", Use::read);
  }
  const Tensor& arrived = nb::cast<PyResized&>(output).arrived->parts.front();
  if (arrived.device().type() == DeviceType::cuda) {
    follow(cuda::current_stream(arrived.device()));
  }
  return detail::erase(arrived);
}

Argument Buffers::source(nb::handle object, const char* name) {
  if (!nb::inst_check(object) || !nb::isinstance<PyResized>(object)) {
    return one(object, name, Use::read);
  }
  auto& output = nb::cast<PyResized&>(object);
  if (output.source.is_none()) {
    refuse("the root's `data` has nothing to send, expected resized(array)");
  }
  empty(output, name);
  const Parts& only = lists_.emplace_front(1, add(output.source, name, false).argument());
  return {.address = &only, .table = &table_of_parts, .form = Argument::Form::resized};
}

void Buffers::note_waiting_stream() {
  for (const std::shared_ptr<Arrival>& arrival : arrivals_) {
    arrival->has_waiting_stream = true;
  }
}

void Buffers::pin() { std::ranges::for_each(arrays_, &Array::pin); }

const char* Buffers::find_moved() const {
  const auto moved = std::ranges::find_if(arrays_, &Array::has_moved);
  return moved != arrays_.end() ? moved->name() : nullptr;
}

void bind_overlaps(nb::module_& module) {
  module.def("find_overlaps", [](const nb::list& arrays, const nb::list& are_written) {
    Buffers buffers;
    std::vector<Argument> arguments;
    arguments.reserve(arrays.size());
    for (const nb::handle array : arrays) {
      arguments.push_back(buffers.one(array, "tensor", Buffers::Use::read));
    }
    const auto is_written = [&](std::size_t place) { return are_written[place].is(Py_True); };
    nb::list pairs;  // Of one that is written, the earlier if both are, and another.
    detail::visit_overlaps(arguments, [&](std::size_t first, std::size_t second) {
      if (is_written(first) || is_written(second)) {
        pairs.append(is_written(first) ? nb::make_tuple(first, second)
                                       : nb::make_tuple(second, first));
      }
      return is_written(first) && is_written(second);  // Which is refused, so one will do.
    });
    return pairs;
  });
}

}  // namespace hocket::python
