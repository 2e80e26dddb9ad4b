#include "array.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <unordered_map>

namespace hocket::python {

/// What a type offers, which is slow to ask. The methods are torch's, and null for other types.
struct Exporter {
  const DLPackExchangeAPI* api = nullptr;
  // Whether the values differ from the memory, which DLPack does not say.
  nb::object is_conj;
  nb::object is_neg;
  nb::object untyped_storage;
  nb::object storage_offset;
  bool is_numpys = false;
  std::optional<bool> is_immutable;
};

namespace {

using namespace nb::literals;

Exporter& exporter_of(nb::handle object) {
  // Never destroyed, and it keeps its types alive so that no other can get their addresses.
  static auto& known = *new std::unordered_map<PyObject*, Exporter>;
  const nb::handle type = object.type();
  if (const auto found = known.find(type.ptr()); found != known.end()) {
    return found->second;
  }
  const auto method = [&](const char* name) { return nb::getattr(type, name, nb::handle()); };
  Exporter exporter{nullptr,
                    method("is_conj"),
                    method("is_neg"),
                    method("untyped_storage"),
                    method("storage_offset"),
                    nb::hasattr(type, "__array_finalize__")};
  if (const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
      PyCapsule_IsValid(capsule.ptr(), Capsule<DLPackExchangeAPI>::name) != 0) {
    const auto* api = static_cast<const DLPackExchangeAPI*>(
        PyCapsule_GetPointer(capsule.ptr(), Capsule<DLPackExchangeAPI>::name));
    exporter.api = api->header.version.major == DLPACK_MAJOR_VERSION ? api : nullptr;
  }
  return known.try_emplace(type.inc_ref().ptr(), std::move(exporter)).first->second;
}

nb::object from_items(const char* function) {
  return nb::module_::import_("hocket._items").attr(function);
}

std::string text_of(const nb::python_error& error) {
  const std::string text = nb::str(error.value()).c_str();
  return text.substr(0, text.find('\n'));
}

}  // namespace

void Array::refuse_as(const std::string& problem, PyObject* type) const {
  refuse(std::string("`") + name_ + "` " + problem, type);
}

Array::Array(nb::handle object, const char* name, bool is_written)
    : name_(name), is_written_(is_written) {
  Exporter& exporter = exporter_of(object);
  check_not_lazy(object, exporter.is_neg, "negated");
  if (exporter.api != nullptr) {
    view_exchanged(object, exporter);
  } else if (PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_RECORDS_RO) == 0) {
    view_buffer(object);
  } else {
    view_exported(object, exporter);
  }
  if (view_.dtype == DType::complex64 || view_.dtype == DType::complex128) {
    check_not_lazy(object, exporter.is_conj, "conjugated");
  }
  if (exporter.untyped_storage && exporter.storage_offset && view_.count() > 0) {
    hold_storage(object, exporter);
  }
}

void Array::check_not_lazy(nb::handle object, nb::handle is_lazy, const char* meaning) const {
  if (is_lazy && is_lazy(object).is(Py_True)) {
    refuse_as(std::string("is a lazily ") + meaning + " view, expected one whose memory holds " +
              "its values; call resolve_conj() and resolve_neg() first");
  }
}

// torch's DLPack holds the tensor, which can be given other storage or outlive the memory of its
// own.
void Array::hold_storage(nb::handle object, const Exporter& exporter) {
  storage_ = exporter.untyped_storage(object);
  const std::size_t offset =
      nb::cast<std::size_t>(exporter.storage_offset(object)) * view_.item_bytes();
  const std::size_t needed =
      offset + (view_.is_contiguous() ? view_.count() * view_.item_bytes()
                                      : view_.footprint().end() - view_.data);
  if (const auto present = nb::len(storage_); present < needed) {
    refuse_as("needs " + std::to_string(needed) + " bytes of storage, which has been resized to " +
              std::to_string(present));
  }
  storage_address_ = reinterpret_cast<std::uintptr_t>(view_.data) - offset;
}

// A GPU's memory is reused in the order of its stream, so it may rightly be freed early.
void Array::pin() {
  if (storage_ && view_.device == Device() && StoragePin::suits(storage_)) {
    storage_pin_.emplace(storage_);
  }
  // NumPy resizes no array that has a weak reference, even with `refcheck=False`.
  static const nb::handle base = PyUnicode_InternFromString("base");
  nb::object owner;
  for (nb::object each = nb::borrow(buffer_.obj); each && exporter_of(each).is_numpys;
       each = each.attr(base)) {
    owner = each;
  }
  if (owner) {
    weak_reference_ = nb::weakref(owner);
  }
}

bool Array::has_moved() const {
  static const nb::handle data_ptr = PyUnicode_InternFromString("data_ptr");
  return storage_ && view_.device == Device() &&
         nb::cast<std::uintptr_t>(storage_.attr(data_ptr)()) != storage_address_;
}

void Array::set_item_type(ItemType type) {
  view_.dtype = type.dtype;
  view_.struct_bytes = type.struct_bytes;
  view_.layout = type.layout;
}

void Array::view_buffer(nb::handle object) {
  static_assert(std::is_same_v<Py_ssize_t, std::int64_t>);
  view_ = {.data = static_cast<std::byte*>(buffer_.buf),
           .sizes = {buffer_.shape, static_cast<std::size_t>(buffer_.ndim)},
           .strides = buffer_.strides,
           .is_read_only = buffer_.readonly != 0};
  const char* format = buffer_.format != nullptr ? buffer_.format : "";
  if (const std::optional<DType> dtype = dtype_of_format(format, buffer_.itemsize)) [[likely]] {
    view_.dtype = *dtype;
    return;
  }
  if (buffer_.itemsize == 0 || buffer_.itemsize > UINT32_MAX) {
    refuse_as("has items of " + std::to_string(buffer_.itemsize) +
              " bytes, expected 1 to 2^32 - 1");
  }
  const auto [text, is_dtype, runs] =
      nb::cast<std::tuple<std::string, bool, std::vector<std::pair<std::uint32_t, std::uint32_t>>>>(
          from_items("describe")(object, format, buffer_.itemsize, name_));
  set_item_type(item_type_of(is_dtype ? detail::Describer::dtype : detail::Describer::buffer_format,
                             text, buffer_.itemsize));
  for (const auto& [offset, bytes] : runs) {
    fields_.push_back({offset, bytes});
  }
  view_.fields = fields_;
}

bool Array::view_unformatted(nb::handle object) {
  if (!nb::hasattr(object, "__array_interface__") || !nb::hasattr(object, "dtype")) {
    return false;
  }
  if (PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_STRIDES) != 0) {
    PyErr_Clear();
    return false;
  }
  view_buffer(object);
  return true;
}

template <class Managed>
void Array::hold(Managed* managed) {
  managed_ = {managed, [](void* held) {
                if (auto* self = static_cast<Managed*>(held); self->deleter != nullptr) {
                  self->deleter(self);
                }
              }};
  if constexpr (std::is_same_v<Managed, DLManagedTensorVersioned>) {
    if (managed->version.major != DLPACK_MAJOR_VERSION) {
      refuse_as("has DLPack " + std::to_string(managed->version.major) + ", expected 1",
                PyExc_TypeError);
    }
    // What is written to a copy would never be seen.
    view_.is_read_only =
        (managed->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) != 0;
  }
  view(managed->dl_tensor);
}

void Array::view(const DLTensor& tensor) {
  const std::optional<ItemType> items = item_type_of(tensor.dtype);
  if (!items) {
    refuse_as("has DLPack's type " + std::to_string(tensor.dtype.code) + " of " +
                  std::to_string(tensor.dtype.bits) + " bits, expected one of hocket's dtypes",
              PyExc_TypeError);
  }
  if (const int type = tensor.device.device_type; type == kDLCUDA || type == kDLCUDAManaged) {
    view_.device = {DeviceType::cuda, tensor.device.device_id};
  } else if (type != kDLCPU && type != kDLCUDAHost) {
    refuse_as("is on DLPack's device type " + std::to_string(type) + ", expected the CPU or CUDA");
  }
  view_.data =
      tensor.data == nullptr ? nullptr : static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  view_.sizes = {tensor.shape, static_cast<std::size_t>(tensor.ndim)};
  view_.strides = tensor.strides;
  set_item_type(*items);
  view_.stride_bytes = static_cast<std::int64_t>(view_.item_bytes());
}

void Array::view_exchanged(nb::handle object, const Exporter& exporter) {
  const DLPackExchangeAPI& api = *exporter.api;
  // Borrowing is quicker, and will do where the storage is held anyway.
  const bool borrows = exporter.untyped_storage && api.dltensor_from_py_object_no_sync != nullptr;
  DLTensor borrowed{};
  DLManagedTensorVersioned* managed = nullptr;
  if ((borrows ? api.dltensor_from_py_object_no_sync(object.ptr(), &borrowed)
               : api.managed_tensor_from_py_object_no_sync(object.ptr(), &managed)) != 0) {
    refuse_as("cannot be shared by DLPack: " + text_of(nb::python_error()), PyExc_TypeError);
  }
  if (borrows) {
    lender_ = nb::borrow(object);
    view(borrowed);
  } else {
    hold(managed);
  }
  if (view_.device.type() == DeviceType::cuda) {
    // That did not synchronise, so the call works on the producer's own stream.
    void* stream = nullptr;
    if (api.current_work_stream(kDLCUDA, view_.device.index(), &stream) != 0) {
      throw nb::python_error();
    }
    stream_ = cuda::Stream::wrap(static_cast<CUstream_st*>(stream), view_.device);
  }
}

void Array::view_exported(nb::handle object, Exporter& exporter) {
  const nb::python_error no_buffer;
  if (view_unformatted(object)) {
    return;
  }
  if (!nb::hasattr(object, "__dlpack__")) {
    refuse_as("is " + type_name_of(object) + ", expected an array: anything with DLPack or the " +
                  "buffer protocol",
              PyExc_TypeError);
  }
  nb::object capsule;
  try {
    // The producer makes the legacy default stream, which DLPack calls 1, wait for its data.
    const int type = nb::cast<int>(nb::int_(object.attr("__dlpack_device__")()[0]));
    const nb::object stream = type == kDLCUDA || type == kDLCUDAManaged ? nb::cast(1) : nb::none();
    try {
      capsule =
          object.attr("__dlpack__")("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 1));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) {
        throw;
      }
      capsule = object.attr("__dlpack__")("stream"_a = stream);  // From before DLPack 1.0.
    }
  } catch (const nb::python_error& error) {
    refuse_as(
        "has neither DLPack (" + text_of(error) + ") nor a buffer (" + text_of(no_buffer) + ")",
        PyExc_TypeError);
  }
  const auto take = [&]<class Managed>(Managed* /*kind*/) {
    if (PyCapsule_IsValid(capsule.ptr(), Capsule<Managed>::name) == 0) {
      return false;
    }
    auto* managed =
        static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Capsule<Managed>::name));
    PyCapsule_SetName(capsule.ptr(), Capsule<Managed>::used_name);
    hold(managed);
    return true;
  };
  if (take(static_cast<DLManagedTensor*>(nullptr))) {
    // Before 1.0, DLPack could not say so.
    if (is_written_ && !exporter.is_immutable) {
      exporter.is_immutable = from_items("is_immutable")(object, view_.sizes.size()).is(Py_True);
    }
    view_.is_read_only = exporter.is_immutable.value_or(false);
  } else if (!take(static_cast<DLManagedTensorVersioned*>(nullptr))) {
    refuse_as("has a __dlpack__ that returns no DLPack capsule", PyExc_TypeError);
  }
  if (view_.device.type() == DeviceType::cuda) {
    stream_ = cuda::Stream::wrap(nullptr, view_.device);
  }
}

Tensor Array::as_tensor() const {
  if (view_.struct_bytes > 0) {
    refuse_as("holds structs, expected one of hocket's dtypes", PyExc_TypeError);
  }
  return view_.to_tensor();
}

}  // namespace hocket::python
