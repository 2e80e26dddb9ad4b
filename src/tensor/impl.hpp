#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "hocket/tensor.hpp"
#include "tensor/dims.hpp"

namespace hocket::detail {

struct SparseParts {
  Tensor indices;
  Tensor values;
};

/// What a handle points to. Never changed once a handle has it, so threads may share it.
struct TensorImpl {
  std::byte* data = nullptr;
  std::int64_t numel = 0;
  DType dtype = DType::float32;
  Layout layout = Layout::strided;
  bool contiguous = true;
  bool borrowed = false;
  bool read_only = false;
  Device device;  ///< A GPU always has its index.
  Sizes sizes;
  Sizes strides;
  std::shared_ptr<void> owner;
  /// Instead of `data`, `strides` and `owner`. The parts are a sparse tensor's contents, which a
  /// collective replaces for every handle.
  std::shared_ptr<SparseParts> sparse;
  Dims dims;  ///< Of a strided one. Working it out would be a tenth of a small call.
};

/// Row-major strides for sizes that passed `checked_nbytes`.
Sizes contiguous_strides(const Sizes& sizes);

/// Checks the sizes, strides and pointer of `impl`, works out what follows from them, and wraps it.
Tensor make_strided(TensorImpl impl);

/// `Tensor::sparse_coo` for parts that are known to fit.
Tensor make_sparse(const Tensor& indices, const Tensor& values, const Sizes& sizes);

struct Bucket {
  std::vector<Tensor> tensors;
  std::vector<std::size_t> positions;  ///< Where each was in the list.
  std::size_t bytes = 0;
};

/// The buckets of `take_tensors`.
std::vector<Bucket> fill_buckets(const std::vector<Tensor>& tensors, std::size_t max_bytes);

/// `dim` counted from the front. Throws `invalid_argument` if `tensor` has no such dimension.
std::size_t checked_dim(const Tensor& tensor, std::int64_t dim, std::string_view operation);

/// Throws `invalid_argument` for a sparse tensor.
void require_dense(const Tensor& tensor, std::string_view operation);

}  // namespace hocket::detail
