#include "tensor.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "api/bindings.hpp"
#include "element_types.hpp"

namespace hocket::python {

namespace {

using namespace nb::literals;

int get_buffer(PyObject* object, Py_buffer* view, int flags) {
  PyTensor& self = *nb::inst_ptr<PyTensor>(object);
  const Tensor& tensor = self.tensor;
  const char* format = format_of(tensor.dtype());
  if ((format == nullptr && (flags & PyBUF_FORMAT) != 0) ||
      tensor.device().type() != DeviceType::cpu || tensor.layout() != Layout::strided ||
      !tensor.is_contiguous()) {
    view->obj = nullptr;
    PyErr_SetString(PyExc_BufferError, "hocket: the buffer protocol cannot describe this tensor");
    return -1;
  }
  if (self.byte_strides.empty()) {
    for (const std::int64_t stride : tensor.strides()) {
      self.byte_strides.push_back(stride * static_cast<std::int64_t>(tensor.element_size()));
    }
  }
  static std::byte nothing;
  if (PyBuffer_FillInfo(view, object, tensor.numel() > 0 ? tensor.data_ptr() : &nothing,
                        static_cast<Py_ssize_t>(tensor.nbytes()), 0, flags) != 0) {
    return -1;
  }
  if ((flags & PyBUF_ND) != 0) {
    view->itemsize = static_cast<Py_ssize_t>(tensor.element_size());
    view->format = (flags & PyBUF_FORMAT) != 0 ? const_cast<char*>(format) : nullptr;
    view->ndim = static_cast<int>(tensor.dim());
    view->shape = const_cast<Py_ssize_t*>(tensor.sizes().data());
    view->strides = view->strides != nullptr ? self.byte_strides.data() : nullptr;
  }
  return 0;
}

template <class Managed>
nb::object to_capsule(Managed* managed) {
  return nb::steal(PyCapsule_New(managed, Capsule<Managed>::name, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, Capsule<Managed>::name) != 0) {
      auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Capsule<Managed>::name));
      unused->deleter(unused);
    }
  }));
}

nb::tuple dlpack_device(const PyTensor& self) {
  const Device device = self.tensor.device();
  return nb::make_tuple(int{device.type() == DeviceType::cuda ? kDLCUDA : kDLCPU},
                        std::max(device.index(), 0));
}

/// A copy that is whole on every stream, made behind what is queued on `stream`.
Tensor copy_after(const std::optional<cuda::Stream>& stream, const Tensor& tensor) {
  if (!stream) {
    return tensor.clone();
  }
  const WithoutGil unlocked;
  const cuda::StreamGuard ordered(*stream);
  Tensor copy = tensor.clone();
  stream->synchronize();
  return copy;
}

/// DLPack's numbers are CUDA's own, but that -1 names no stream and 0 is forbidden.
std::optional<cuda::Stream> consumer_of(const Tensor& tensor, nb::handle stream) {
  if (tensor.device().type() != DeviceType::cuda) {
    return std::nullopt;
  }
  std::intptr_t number = 1;
  if (!stream.is_none() && (!nb::try_cast(stream, number) || number == 0 || number < -1)) {
    refuse(std::string("`stream` is ") + nb::repr(stream).c_str() +
           ", expected None, -1, 1, 2 or a CUDA stream's address");
  }
  return cuda::Stream::wrap(number <= 1 ? nullptr : reinterpret_cast<CUstream_st*>(number),
                            tensor.device());
}

// The data is whole once its call has completed, so only a copy has to heed the stream.
nb::object export_tensor(const PyTensor& self, nb::handle stream, nb::handle max_version,
                         nb::handle device, nb::handle copy) {
  if (!device.is_none() && !device.equal(dlpack_device(self))) {
    refuse("a tensor is only exported on its own device", PyExc_BufferError);
  }
  const std::optional<cuda::Stream> consumer = consumer_of(self.tensor, stream);
  const Tensor tensor = copy.is(Py_True) ? copy_after(consumer, self.tensor) : self.tensor;
  return max_version.is_none() || nb::cast<int>(max_version[0]) < 1
             ? to_capsule(to_dlpack(tensor))
             : to_capsule(to_dlpack_versioned(tensor));
}

PyTensor sparse_coo(nb::handle indices, nb::handle values, const Sizes& sizes) {
  const auto sources = std::make_shared<std::forward_list<Array>>();
  const Array& places = sources->emplace_front(indices, "indices", false);
  const Array& entries = sources->emplace_front(values, "values", false);
  std::optional<cuda::StreamGuard> ordered;  // The indices are read, to be checked.
  if (const std::optional<cuda::Stream>& stream = places.stream()) {
    ordered.emplace(*stream);
  }
  const std::array parts{places.as_tensor(), entries.as_tensor()};
  return {(WithoutGil(), Tensor::sparse_coo(parts[0], parts[1], sizes)), sources};
}

/// One that is still the caller's own is copied, since a view would not keep it alive.
PyTensor part_of(const PyTensor& sparse, const Tensor& part) {
  const auto is_it = [&](const Array& source) {
    return source.as_tensor().data_ptr() == part.data_ptr();
  };
  const auto source = std::ranges::find_if(*sparse.sources, is_it);
  return {source != sparse.sources->end() ? copy_after(source->stream(), part) : part};
}

PyResized make_resized(nb::handle like) {
  if (nb::isinstance<nb::list>(like)) {
    if (nb::len(like) != 1) {
      refuse("a list in `resized` must hold one dtype or array, to say what the parts are like");
    }
    const PyResized part = make_resized(like[0]);
    return {nb::none(), part.dtype, part.device, true};
  }
  if (like.is_type() ||
      (PyObject_CheckBuffer(like.ptr()) == 0 && !nb::hasattr(like, "__dlpack__"))) {
    return {nb::none(), to_dtype(like)};
  }
  const Tensor tensor = Array(like, "like", false).as_tensor();
  return {nb::borrow(like), tensor.dtype(), tensor.device()};
}

}  // namespace

bool PyResized::is_pending() const {
  return arrived && !arrived->has_waiting_stream &&
         detail::is_claimed(is_list ? static_cast<const void*>(&arrived->parts)
                                    : arrived->parts.data());
}

DType to_dtype(nb::handle dtype) {
  if (dtype.is(reinterpret_cast<PyObject*>(&PyFloat_Type)) ||
      dtype.is(reinterpret_cast<PyObject*>(&PyLong_Type))) {
    return dtype.is(reinterpret_cast<PyObject*>(&PyLong_Type)) ? DType::int64
                                                               : DType::float64;  // As in NumPy.
  }
  const std::string name =
      nb::str(dtype.is_type() ? dtype.attr("__name__") : nb::borrow(dtype)).c_str();
  if (name == "float8_e4m3" && !nb::isinstance<nb::str>(dtype)) {
    refuse("hocket's float8_e4m3 is the type that others call float8_e4m3fn; use that one");
  }
  return parse_dtype(name.substr(name.rfind('.') + 1));
}

void bind_tensors(nb::module_& module) {
  static std::array<PyType_Slot, 2> slots{{{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)}}};
  nb::class_<PyTensor>(module, "Tensor", nb::type_slots(slots.data()),
                       "Memory that hocket owns. View it by DLPack or the buffer protocol.")
      .def_static(
          "empty",
          [](const Sizes& sizes, nb::handle dtype) {
            return PyTensor{Tensor::empty(sizes, to_dtype(dtype))};
          },
          "sizes"_a, "dtype"_a, "New memory on the CPU, not initialised.")
      .def_static("sparse_coo", sparse_coo, "indices"_a, "values"_a, "sizes"_a,
                  "A sparse tensor for `all_reduce` or `broadcast`, which give it new parts.")
      .def(
          "indices", [](const PyTensor& self) { return part_of(self, self.tensor.indices()); },
          "The places of a sparse tensor's entries.")
      .def(
          "values", [](const PyTensor& self) { return part_of(self, self.tensor.values()); },
          "A sparse tensor's entries.")
      .def_prop_ro("shape",
                   [](const PyTensor& self) { return nb::tuple(nb::cast(self.tensor.sizes())); })
      .def_prop_ro("dtype", [](const PyTensor& self) { return to_string(self.tensor.dtype()); })
      .def("_view", [](const PyTensor& self,
                       const Sizes& sizes) { return PyTensor{self.tensor.view(sizes)}; })
      .def("__dlpack__", export_tensor, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", dlpack_device);

  nb::class_<PyResized>(module, "Resized")
      .def("__init__",
           [](PyResized* self, nb::handle like) { new (self) PyResized(make_resized(like)); })
      .def_prop_ro("_source", [](const PyResized& self) { return self.source; })
      .def_prop_ro("_arrived", [](const PyResized& self) {
        if (self.is_pending()) {
          refuse("a resized output has no value until its call has ended; wait for it first");
        }
        nb::list tensors;
        for (const Tensor& tensor : self.arrived ? self.arrived->parts : std::vector<Tensor>()) {
          tensors.append(PyTensor{tensor});
        }
        return tensors;
      });
}

}  // namespace hocket::python
