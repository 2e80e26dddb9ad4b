#pragma once

#include "hocket/export.hpp"
#include "hocket/tensor.hpp"

struct DLManagedTensor;  // From <dlpack/dlpack.h>.

namespace hocket {

/// Shares `tensor` with another library, which must call the result's deleter once.
HOCKET_API DLManagedTensor* to_dlpack(const Tensor& tensor);

/// Takes over `managed` without a copy; its deleter runs when the last view is gone. If this
/// throws, the caller still owns `managed`.
HOCKET_API Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace hocket
