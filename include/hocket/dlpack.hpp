#pragma once

#include "hocket/export.hpp"
#include "hocket/tensor.hpp"

// From <dlpack/dlpack.h>.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace hocket {

/// Shares `tensor` with another library, which must call the result's deleter once.
HOCKET_API DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor);
/// The same in DLPack's older struct. That cannot say that a tensor is read-only, so one is
/// refused.
HOCKET_API DLManagedTensor* to_dlpack(const Tensor& tensor);

/// Takes over `managed` without a copy; its deleter runs when the last view is gone. If this
/// throws, the caller still owns `managed`.
HOCKET_API Tensor from_dlpack(DLManagedTensor* managed);
/// The same, and the tensor is read-only if `managed` is.
HOCKET_API Tensor from_dlpack(DLManagedTensorVersioned* managed);

}  // namespace hocket
