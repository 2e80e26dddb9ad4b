#pragma once

#include <ATen/core/Tensor.h>

#include <hocket/hocket.hpp>
#include <memory>
#include <optional>
#include <vector>

namespace hocket::pytorch {

/// The tensors that one work lends to hocket, which keeps them alive until it has finished.
class Loans {
 public:
  /// A handle on the memory of `tensor`. Nothing is copied.
  Tensor share(const at::Tensor& tensor);
  std::vector<Tensor> share(at::TensorList tensors);
  /// Takes the CUDA tensors back early, for when torch's current stream waits for the work. Its
  /// allocator can then reuse their memory at once, as FSDP2 expects.
  void end() const;

 private:
  struct Loan;

  Tensor share_strided(const at::Tensor& tensor);

  std::vector<std::shared_ptr<Loan>> on_gpu_;
};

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
