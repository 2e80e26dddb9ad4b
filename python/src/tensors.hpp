#pragma once

#include <ATen/core/Tensor.h>

#include <hocket/hocket.hpp>
#include <optional>
#include <vector>

namespace hocket::pytorch {

/// A handle on the memory of `tensor`, which it keeps alive. Nothing is copied.
Tensor share(const at::Tensor& tensor);
std::vector<Tensor> share(at::TensorList tensors);

/// Gives `target` the entries of `source`, the result of a sparse all_reduce.
void assign_sparse_sum(const at::Tensor& target, const Tensor& source);

/// torch's current stream on `gpu`.
cuda::Stream current_stream(at::Device gpu);

/// While it lives, hocket orders its work on `device` after torch's current stream there.
class OnTorchStream {
 public:
  explicit OnTorchStream(at::Device device);

 private:
  std::optional<cuda::StreamGuard> guard_;
};

}  // namespace hocket::pytorch
