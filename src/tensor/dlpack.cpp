#include "hocket/dlpack.hpp"

#include <dlpack/dlpack.h>

#include <array>
#include <memory>

#include "base/errors.hpp"
#include "tensor/access.hpp"
#include "tensor/impl.hpp"
#include "tensor/storage.hpp"

namespace hocket {

namespace detail {
namespace {

/// In the order of DType.
constexpr std::array<std::uint8_t, dtype_table.size()> dl_codes{
    kDLBool,  kDLInt,     kDLInt,     kDLInt,           kDLInt,        kDLUInt,
    kDLUInt,  kDLUInt,    kDLUInt,    kDLFloat,         kDLBfloat,     kDLFloat,
    kDLFloat, kDLComplex, kDLComplex, kDLFloat8_e4m3fn, kDLFloat8_e5m2};

DLDataType to_dl_type(DType dtype) {
  return {dl_codes.at(static_cast<std::size_t>(dtype)),
          static_cast<std::uint8_t>(8 * element_size(dtype)), 1};
}

DType from_dl_type(DLDataType type) {
  for (std::size_t index = 0; index < dl_codes.size(); ++index) {
    const DLDataType known = to_dl_type(static_cast<DType>(index));
    if (type.code == known.code && type.bits == known.bits && type.lanes == known.lanes) {
      return static_cast<DType>(index);
    }
  }
  fail(ErrorCode::unsupported,
       "from_dlpack: the dtype has code {}, {} bits and {} lanes; expected one that DType names",
       type.code, type.bits, type.lanes);
}

Device from_dl_device(const DLDevice& device) {
  // Read as a number, because a newer producer may use a value outside this header's enum.
  const auto type = std::bit_cast<std::array<std::int32_t, 2>>(device)[0];
  if (type == kDLCPU || type == kDLCUDAHost) {
    return {};
  }
  if (type == kDLCUDA || type == kDLCUDAManaged) {
    return resolve_device({DeviceType::cuda, device.device_id});
  }
  fail(ErrorCode::unsupported, "from_dlpack: the device type is {}; expected CPU or CUDA memory",
       type);
}

/// Owns what `managed` points to. The arrays are copies because DLPack's are not const.
template <class Managed>
struct Exported {
  Tensor tensor;
  Sizes shape = tensor.sizes();
  Sizes strides = tensor.strides();
  Managed managed{};
};

template <class Managed>
Managed* export_as(const Tensor& tensor) {
  require_dense(tensor, "to_dlpack");
  const bool on_gpu = tensor.device().type() == DeviceType::cuda;
  auto* exported = new Exported<Managed>{tensor};
  Managed& managed = exported->managed;
  managed.dl_tensor = {.data = tensor.data_ptr(),
                       .device = {on_gpu ? kDLCUDA : kDLCPU, on_gpu ? tensor.device().index() : 0},
                       .ndim = static_cast<int>(tensor.dim()),
                       .dtype = to_dl_type(tensor.dtype()),
                       .shape = exported->shape.data(),
                       .strides = exported->strides.data(),
                       .byte_offset = 0};
  managed.manager_ctx = exported;
  managed.deleter = [](Managed* self) {
    delete static_cast<Exported<Managed>*>(self->manager_ctx);
  };
  return &managed;
}

/// Runs the producer's deleter, once `managed` has been set.
template <class Managed>
struct Imported {
  Imported() = default;
  Imported(const Imported&) = delete;
  Imported& operator=(const Imported&) = delete;
  ~Imported() {
    if (managed != nullptr && managed->deleter != nullptr) {
      managed->deleter(managed);
    }
  }

  Managed* managed = nullptr;
};

void check_not_null(const void* managed) {
  if (managed == nullptr) {
    refuse("from_dlpack: managed is null; expected a DLManagedTensor");
  }
}

template <class Managed>
Tensor import_from(Managed* managed, bool read_only) {
  const DLTensor& source = managed->dl_tensor;
  if (source.ndim < 0 || (source.ndim > 0 && source.shape == nullptr)) {
    refuse("from_dlpack: ndim is {} and shape is {}; expected a size for each dimension",
           source.ndim, source.shape == nullptr ? "null" : "given");
  }
  const DType dtype = from_dl_type(source.dtype);
  const Sizes sizes(source.shape, source.shape + source.ndim);
  checked_nbytes(sizes, dtype);
  const auto imported = std::make_shared<Imported<Managed>>();
  Tensor tensor = make_strided(
      {.data = source.data == nullptr ? nullptr
                                      : static_cast<std::byte*>(source.data) + source.byte_offset,
       .dtype = dtype,
       .read_only = read_only,
       .device = from_dl_device(source.device),
       .sizes = sizes,
       .strides = source.strides == nullptr ? contiguous_strides(sizes)
                                            : Sizes(source.strides, source.strides + source.ndim),
       .owner = imported});
  imported->managed = managed;  // Last, so that a refusal leaves it with the caller.
  return tensor;
}

}  // namespace
}  // namespace detail

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor) {
  auto* managed = detail::export_as<DLManagedTensorVersioned>(tensor);
  managed->version = {1, 1};
  managed->flags = detail::TensorAccess::is_read_only(tensor) ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return managed;
}

DLManagedTensor* to_dlpack(const Tensor& tensor) {
  if (detail::TensorAccess::is_read_only(tensor)) {
    detail::refuse("to_dlpack: the tensor is read-only, which only to_dlpack_versioned can say");
  }
  return detail::export_as<DLManagedTensor>(tensor);
}

Tensor from_dlpack(DLManagedTensor* managed) {
  detail::check_not_null(managed);
  return detail::import_from(managed, false);
}

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  detail::check_not_null(managed);
  if (managed->version.major != DLPACK_MAJOR_VERSION) {
    detail::fail(ErrorCode::unsupported, "from_dlpack: the version is {}.{}; expected 1.x",
                 managed->version.major, managed->version.minor);
  }
  return detail::import_from(managed, (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0);
}

}  // namespace hocket
