#include "array.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <unordered_map>

#include "element_types.hpp"

namespace hocket::python {

namespace {

using namespace nb::literals;
using Form = detail::Argument::Form;

/// What a type offers, which is slow to ask.
struct Exporter {
  const DLPackExchangeAPI* api = nullptr;
  /// Methods that say whether the values differ from the memory, which DLPack does not.
  std::vector<std::pair<const char*, nb::object>> lazy_checks;
};

const Exporter& exporter_of(nb::handle object) {
  // Never destroyed, and it keeps its types alive so that no other can get their addresses.
  static auto& known = *new std::unordered_map<PyObject*, Exporter>;
  const nb::handle type = object.type();
  if (const auto found = known.find(type.ptr()); found != known.end()) {
    return found->second;
  }
  Exporter exporter;
  if (const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
      PyCapsule_IsValid(capsule.ptr(), Capsule<DLPackExchangeAPI>::name) != 0) {
    const auto* api = static_cast<const DLPackExchangeAPI*>(
        PyCapsule_GetPointer(capsule.ptr(), Capsule<DLPackExchangeAPI>::name));
    exporter.api = api->header.version.major == DLPACK_MAJOR_VERSION ? api : nullptr;
  }
  for (const auto& [method, meaning] :
       {std::pair("is_conj", "conjugated"), std::pair("is_neg", "negated")}) {
    if (nb::hasattr(type, method)) {
      exporter.lazy_checks.emplace_back(meaning, type.attr(method));
    }
  }
  return known.try_emplace(type.inc_ref().ptr(), std::move(exporter)).first->second;
}

/// A `struct` format without the names of its fields.
std::string codes_in(std::string_view format) {
  std::string codes;
  for (bool is_name = false; const char letter : format) {
    is_name = is_name != (letter == ':');
    codes += is_name || letter == ':' ? ' ' : letter;
  }
  return codes;
}

std::string text_of(const nb::python_error& error) {
  const std::string text = nb::str(error.value()).c_str();
  return text.substr(0, text.find('\n'));
}

}  // namespace

std::size_t Array::View::count() const {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

bool Array::View::is_contiguous() const {
  auto expected = static_cast<std::int64_t>(item_bytes);
  for (std::size_t dim = sizes.size(); strides != nullptr && dim-- > 0; expected *= sizes[dim]) {
    if (sizes[dim] != 1 && strides[dim] * stride_bytes != expected) {
      return count() == 0;
    }
  }
  return true;
}

void Array::refuse_as(const std::string& problem, PyObject* type) const {
  refuse(std::string("`") + name_ + "` " + problem, type);
}

Array::Array(nb::handle object, const char* name, bool is_written)
    : name_(name), is_written_(is_written) {
  const Exporter& exporter = exporter_of(object);
  for (const auto& [meaning, is_lazy] : exporter.lazy_checks) {
    if (is_lazy(object).is(Py_True)) {
      refuse_as(std::string("is a lazily ") + meaning +
                " view, expected one whose memory holds its " +
                "values; call resolve_conj() and resolve_neg() first");
    }
  }
  if (exporter.api != nullptr) {
    view_exchanged(object, *exporter.api);
  } else if (PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_RECORDS_RO) == 0) {
    view_buffer();
  } else {
    view_exported(object);
  }
  if (is_written && view_.is_read_only) {
    refuse_as("is read-only, so it cannot be written");
  }
  choose_form();
}

void Array::view_buffer() {
  static_assert(std::is_same_v<Py_ssize_t, std::int64_t>);
  const std::string_view format = buffer_.format != nullptr ? buffer_.format : "B";
  view_ = {.data = static_cast<std::byte*>(buffer_.buf),
           .sizes = {buffer_.shape, static_cast<std::size_t>(buffer_.ndim)},
           .strides = buffer_.strides,
           .item_bytes = static_cast<std::size_t>(buffer_.itemsize),
           .dtype = dtype_of_format(format, buffer_.itemsize),
           .is_read_only = buffer_.readonly != 0};
  if (view_.dtype) [[likely]] {
    return;
  }
  const std::string codes = codes_in(format);
  if (codes.find('O') != std::string::npos) {
    refuse_as("is an array of Python objects, expected numbers; the *_object calls pickle those",
              PyExc_TypeError);
  }
  if (codes.find_first_of(">!") != std::string::npos) {
    refuse_as("has foreign byte order (big-endian), expected this machine's");
  }
  if (view_.item_bytes == 0 || view_.item_bytes > UINT32_MAX) {
    refuse_as("has items of " + std::to_string(view_.item_bytes) +
              " bytes, expected 1 to 2^32 - 1");
  }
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
  const DLTensor& tensor = managed->dl_tensor;
  view_.dtype = dtype_of(tensor.dtype);
  if (!view_.dtype) {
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
  view_.item_bytes = element_size(*view_.dtype);
  view_.stride_bytes = static_cast<std::int64_t>(view_.item_bytes);
}

void Array::view_exchanged(nb::handle object, const DLPackExchangeAPI& api) {
  DLManagedTensorVersioned* managed = nullptr;
  if (api.managed_tensor_from_py_object_no_sync(object.ptr(), &managed) != 0) {
    refuse_as("cannot be shared by DLPack: " + text_of(nb::python_error()), PyExc_TypeError);
  }
  hold(managed);
  if (view_.device.type() == DeviceType::cuda) {
    // That did not synchronise, so the call works on the producer's own stream.
    void* stream = nullptr;
    if (api.current_work_stream(kDLCUDA, view_.device.index(), &stream) != 0) {
      throw nb::python_error();
    }
    stream_ = cuda::Stream::wrap(static_cast<CUstream_st*>(stream), view_.device);
  }
}

void Array::view_exported(nb::handle object) {
  const nb::python_error no_buffer;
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
  if (!take(static_cast<DLManagedTensorVersioned*>(nullptr)) &&
      !take(static_cast<DLManagedTensor*>(nullptr))) {
    refuse_as("has a __dlpack__ that returns no DLPack capsule", PyExc_TypeError);
  }
  if (view_.device.type() == DeviceType::cuda) {
    stream_ = cuda::Stream::wrap(nullptr, view_.device);
  }
}

void Array::choose_form() {
  const bool is_on_cpu = view_.device.type() == DeviceType::cpu;
  if (const bool is_contiguous = view_.is_contiguous(); !is_on_cpu || !is_contiguous) {
    const auto item = static_cast<std::int64_t>(view_.item_bytes);
    const Sizes sizes(view_.sizes.begin(), view_.sizes.end());
    Sizes strides;
    for (std::size_t dim = 0; !is_contiguous && dim < sizes.size(); ++dim) {
      const std::int64_t bytes = sizes[dim] > 1 ? view_.strides[dim] * view_.stride_bytes : 0;
      strides.push_back(bytes % item == 0 ? bytes / item : -1);
    }
    if (!is_on_cpu || (view_.dtype && std::ranges::min(strides) >= 0)) {
      tensor_ = is_contiguous
                    ? Tensor::from_blob(view_.data, sizes, *view_.dtype, view_.device)
                    : Tensor::from_blob(view_.data, sizes, strides, *view_.dtype, view_.device);
      argument_ = detail::erase(tensor_);
      return;
    }
    pack();
  }
  const std::byte* data = packed_ ? packed_.get() : view_.data;
  argument_ = view_.dtype ? detail::Argument{data, {view_.count()}, *view_.dtype}
                          : detail::Argument{data,
                                             {view_.count() * view_.item_bytes},
                                             DType::uint8,
                                             Form::memory,
                                             static_cast<std::uint32_t>(view_.item_bytes)};
}

Tensor Array::as_tensor() const {
  if (!view_.dtype) {
    refuse_as("holds structs, expected numbers", PyExc_TypeError);
  }
  return argument_.form == Form::tensor
             ? tensor_
             : Tensor::from_blob(const_cast<void*>(argument_.address),
                                 Sizes(view_.sizes.begin(), view_.sizes.end()), *view_.dtype);
}

void Array::pack() {
  for (std::size_t dim = 0; is_written_ && dim < view_.sizes.size(); ++dim) {
    if (view_.sizes[dim] > 1 && view_.strides[dim] == 0) {
      refuse_as("overlaps itself, so it cannot be written");
    }
  }
  packed_ = std::make_unique_for_overwrite<std::byte[]>(view_.count() * view_.item_bytes);
  std::byte* next = packed_.get();
  const WithoutGil unlocked;
  copy_items(view_.data, 0, next, true);
}

void Array::write_back() const {
  std::byte* next = packed_.get();
  copy_items(view_.data, 0, next, false);
}

void Array::copy_items(std::byte* strided, std::size_t dim, std::byte*& packed,
                       bool is_packing) const {
  const std::int64_t step = view_.strides[dim] * view_.stride_bytes;
  for (std::int64_t index = 0; index < view_.sizes[dim]; ++index) {
    std::byte* item = strided + (index * step);
    if (dim + 1 < view_.sizes.size()) {
      copy_items(item, dim + 1, packed, is_packing);
    } else {
      std::memcpy(is_packing ? packed : item, is_packing ? item : packed, view_.item_bytes);
      packed += view_.item_bytes;
    }
  }
}

}  // namespace hocket::python
