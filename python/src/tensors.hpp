#pragma once

#include <ATen/core/Tensor.h>

#include <hocket/hocket.hpp>
#include <optional>
#include <vector>

namespace hocket::pytorch {

/// A handle on the memory of `tensor`, which it keeps alive. Nothing is copied.
Tensor share(const at::Tensor& tensor);
std::vector<Tensor> share(at::TensorList tensors);

/// Gives `target` the entries of the sparse tensor `source`.
void assign_sparse(const at::Tensor& target, const Tensor& source, bool is_coalesced);

/// While it lives, hocket orders its work on `device` after torch's current stream there.
class OnTorchStream {
 public:
  explicit OnTorchStream(at::Device device);

 private:
  std::optional<cuda::StreamGuard> guard_;
};

}  // namespace hocket::pytorch
