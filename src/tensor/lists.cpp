// Operations on lists of tensors.

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "hocket/tensor.hpp"
#include "tensor/access.hpp"
#include "tensor/impl.hpp"

namespace hocket {

namespace detail {
namespace {

bool same_kind(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.device() == b.device() && a.layout() == b.layout();
}

void require_one_dense_kind(const std::vector<Tensor>& tensors, std::string_view operation) {
  if (tensors.empty()) {
    refuse("{}: tensors is empty; expected at least one tensor", operation);
  }
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    require_dense(tensors[index], operation);
    if (!same_kind(tensors[index], tensors[0])) {
      refuse("{}: tensors[{}] is {}; expected the dtype and device of tensors[0], {}", operation,
             index, describe_tensor(tensors[index]), describe_tensor(tensors[0]));
    }
  }
}

void add_to_total(std::int64_t& total, std::int64_t size, std::string_view operation) {
  if (__builtin_add_overflow(total, size, &total)) {
    refuse("{}: the sizes overflow; expected a total below 2^63", operation);
  }
}

std::int64_t total_numel(const std::vector<Tensor>& tensors, std::string_view operation) {
  std::int64_t total = 0;
  for (const Tensor& tensor : tensors) {
    require_dense(tensor, operation);
    add_to_total(total, tensor.numel(), operation);
  }
  return total;
}

}  // namespace

std::vector<Bucket> fill_buckets(const std::vector<Tensor>& tensors, std::size_t max_bytes) {
  std::vector<Bucket> buckets;
  for (std::size_t position = 0; position < tensors.size(); ++position) {
    const Tensor& tensor = tensors[position];
    const auto newest = std::find_if(buckets.rbegin(), buckets.rend(), [&](const Bucket& bucket) {
      return same_kind(bucket.tensors.front(), tensor);
    });
    const bool fits = newest != buckets.rend() && newest->bytes <= max_bytes &&
                      tensor.stored_nbytes() <= max_bytes - newest->bytes;
    Bucket& bucket = fits ? *newest : buckets.emplace_back();
    bucket.tensors.push_back(tensor);
    bucket.positions.push_back(position);
    bucket.bytes += tensor.stored_nbytes();
  }
  return buckets;
}

}  // namespace detail

Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim) {
  detail::require_one_dense_kind(tensors, "cat");
  const Tensor& first = tensors.front();
  const std::size_t axis = detail::checked_dim(first, dim, "cat");
  Sizes sizes = first.sizes();
  std::int64_t total = 0;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const Tensor& part = tensors[index];
    sizes[axis] = part.dim() == first.dim() ? part.sizes()[axis] : 0;
    if (part.sizes() != sizes) {
      detail::refuse("cat: tensors[{}] has sizes {}; expected {} except in dim {}", index,
                     detail::describe_sizes(part.sizes()), detail::describe_sizes(first.sizes()),
                     dim);
    }
    detail::add_to_total(total, sizes[axis], "cat");
  }
  sizes[axis] = total;

  Tensor joined = Tensor::empty(sizes, first.dtype(), first.device());
  std::int64_t start = 0;
  for (const Tensor& part : tensors) {
    joined.narrow(dim, start, part.sizes()[axis]).copy_(part);
    start += part.sizes()[axis];
  }
  return joined;
}

Tensor flatten_dense_tensors(const std::vector<Tensor>& tensors) {
  constexpr std::string_view operation = "flatten_dense_tensors";
  detail::require_one_dense_kind(tensors, operation);
  Tensor flat = Tensor::empty({detail::total_numel(tensors, operation)}, tensors[0].dtype(),
                              tensors[0].device());
  const std::vector<Tensor> slots = unflatten_dense_tensors(flat, tensors);
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    slots[index].copy_(tensors[index]);
  }
  return flat;
}

std::vector<Tensor> unflatten_dense_tensors(const Tensor& flat, const std::vector<Tensor>& like) {
  constexpr std::string_view operation = "unflatten_dense_tensors";
  detail::require_dense(flat, operation);
  const std::int64_t total = detail::total_numel(like, operation);
  if (flat.dim() != 1 || flat.numel() != total) {
    detail::refuse("{}: flat has sizes {}; expected [{}], the total of like", operation,
                   detail::describe_sizes(flat.sizes()), total);
  }
  std::vector<Tensor> views;
  views.reserve(like.size());
  std::int64_t start = 0;
  for (const Tensor& model : like) {
    views.push_back(flat.narrow(0, start, model.numel()).view(model.sizes()));
    start += model.numel();
  }
  return views;
}

std::vector<std::vector<Tensor>> take_tensors(const std::vector<Tensor>& tensors,
                                              std::size_t max_bytes) {
  std::vector<std::vector<Tensor>> buckets;
  for (detail::Bucket& bucket : detail::fill_buckets(tensors, max_bytes)) {
    buckets.push_back(std::move(bucket.tensors));
  }
  return buckets;
}

}  // namespace hocket
