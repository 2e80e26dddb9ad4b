// Sparse tensors in coordinate form. Sorting and summing happen on the host, wherever the tensor
// is.

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "base/errors.hpp"
#include "hocket/tensor.hpp"
#include "kernels/reduce.hpp"
#include "tensor/access.hpp"
#include "tensor/impl.hpp"

namespace hocket {

namespace detail {
namespace {

struct Entry {
  std::int64_t place;  ///< Row-major, over the sparse dimensions.
  std::size_t number;  ///< In the order of storage.

  friend auto operator<=>(Entry, Entry) = default;
};

const SparseParts& parts_of(const Tensor& tensor, std::string_view operation) {
  if (tensor.layout() != Layout::sparse_coo) {
    refuse("{}: the tensor is strided; expected a sparse_coo one", operation);
  }
  return *TensorAccess::impl(tensor).sparse;
}

/// Checks every index. Callers can write to `indices()`, so an earlier check is not enough.
std::vector<Entry> locate_entries(const Tensor& indices, const Sizes& sizes,
                                  std::string_view operation) {
  const Tensor on_host = indices.to({}).contiguous();
  const std::byte* next = TensorAccess::impl(on_host).data;
  std::vector<Entry> entries(static_cast<std::size_t>(indices.sizes()[1]));
  for (std::size_t dim = 0; dim < static_cast<std::size_t>(indices.sizes()[0]); ++dim) {
    for (std::size_t number = 0; number < entries.size(); ++number, next += sizeof(std::int64_t)) {
      std::int64_t index = 0;
      std::memcpy(&index, next, sizeof(index));
      if (index < 0 || index >= sizes[dim]) {
        refuse("{}: indices[{}][{}] is {}; expected 0 or more and less than {}", operation, dim,
               number, index, sizes[dim]);
      }
      entries[number] = {entries[number].place * sizes[dim] + index, number};
    }
  }
  return entries;
}

/// Adds up the values of a sparse tensor, one place at a time.
class PlaceSums {
 public:
  PlaceSums(const Tensor& tensor, std::string_view operation)
      : values_(tensor.values().to({}).contiguous()),
        entries_(locate_entries(tensor.indices(), tensor.sizes(), operation)),
        row_bytes_(entries_.empty() ? 0 : values_.nbytes() / entries_.size()) {
    std::sort(entries_.begin(), entries_.end());
    for (const Entry& entry : entries_) {
      if (places_.empty() || places_.back().front().place != entry.place) {
        places_.emplace_back(&entry, 1);
      } else {
        places_.back() = {places_.back().data(), &entry + 1};
      }
    }
    if (kernel_ == nullptr && places_.size() != entries_.size()) {
      fail(ErrorCode::unsupported, "{}: an index is repeated, and {} values cannot be summed",
           operation, to_string(values_.dtype()));
    }
  }
  PlaceSums(const PlaceSums&) = delete;
  PlaceSums& operator=(const PlaceSums&) = delete;

  /// The entries of each place that has any, ascending.
  [[nodiscard]] const std::vector<std::span<const Entry>>& places() const { return places_; }

  /// Writes the sum of `entries` as row number `row` of a contiguous host tensor.
  void write(std::span<const Entry> entries, const Tensor& out, std::size_t row) const {
    if (row_bytes_ == 0) {
      return;
    }
    std::byte* target = TensorAccess::impl(out).data + row * row_bytes_;
    if (entries.size() == 1) {
      std::memcpy(target, value_of(entries[0]), row_bytes_);
    } else {
      sum(entries, target, 1);
    }
  }

 private:
  [[nodiscard]] const std::byte* value_of(Entry entry) const {
    return TensorAccess::impl(values_).data + entry.number * row_bytes_;
  }

  void sum(std::span<const Entry> entries, std::byte* out, int contributors) const {
    const std::size_t count = row_bytes_ / values_.element_size();
    if (entries.size() <= max_operands) {
      std::array<Operand, max_operands> operands{};
      for (std::size_t index = 0; index < entries.size(); ++index) {
        operands[index] = {value_of(entries[index]), false};
      }
      kernel_({operands.data(), entries.size()}, out, count, contributors);
      return;
    }
    const std::size_t left = std::bit_floor(entries.size() - 1);
    const std::size_t bytes = count * partial_element_size(values_.dtype(), ReduceOp::sum);
    std::vector<std::byte> partials(2 * bytes);
    sum(entries.first(left), partials.data(), unfinished);
    sum(entries.subspan(left), &partials[bytes], unfinished);
    kernel_(std::array<Operand, 2>{{{partials.data(), true}, {&partials[bytes], true}}}, out, count,
            contributors);
  }

  Tensor values_;
  std::vector<Entry> entries_;
  std::size_t row_bytes_;
  std::vector<std::span<const Entry>> places_;
  ReduceKernel kernel_ = find_reduce_kernel(values_.dtype(), ReduceOp::sum);
};

}  // namespace

Tensor make_sparse(const Tensor& indices, const Tensor& values, const Sizes& sizes) {
  return TensorAccess::wrap(
      {.numel =
           static_cast<std::int64_t>(checked_nbytes(sizes, values.dtype()) / values.element_size()),
       .dtype = values.dtype(),
       .layout = Layout::sparse_coo,
       .contiguous = false,
       .borrowed = TensorAccess::is_borrowed(indices) || TensorAccess::is_borrowed(values),
       .device = values.device(),
       .sizes = sizes,
       .sparse = std::make_shared<SparseParts>(SparseParts{indices, values})});
}

}  // namespace detail

Tensor Tensor::sparse_coo(const Tensor& indices, const Tensor& values,
                          const detail::Extents& sizes) {
  detail::require_dense(indices, "sparse_coo");
  detail::require_dense(values, "sparse_coo");
  detail::checked_nbytes(sizes, values.dtype());
  if (indices.dtype() != DType::int64 || indices.dim() != 2 || indices.sizes()[0] < 1 ||
      indices.sizes()[0] > std::ssize(sizes)) {
    detail::refuse(
        "sparse_coo: indices is {}; expected int64 [d, nnz], for the first d (at least 1) of the "
        "sizes {}",
        detail::describe_tensor(indices), detail::describe_sizes(sizes));
  }
  Sizes expected(sizes.begin() + indices.sizes()[0] - 1, sizes.end());
  expected[0] = indices.sizes()[1];
  if (values.sizes() != expected || values.device() != indices.device()) {
    detail::refuse("sparse_coo: values is {}; expected sizes {} on {}, to go with indices",
                   detail::describe_tensor(values), detail::describe_sizes(expected),
                   to_string(indices.device()));
  }
  detail::locate_entries(indices, sizes, "sparse_coo");
  return detail::make_sparse(indices, values, sizes);
}

Tensor Tensor::indices() const { return detail::parts_of(*this, "indices").indices; }
Tensor Tensor::values() const { return detail::parts_of(*this, "values").values; }
std::int64_t Tensor::nnz() const { return detail::parts_of(*this, "nnz").values.sizes()[0]; }

std::size_t Tensor::stored_nbytes() const noexcept {
  const auto& parts = detail::TensorAccess::impl(*this).sparse;
  return parts ? parts->indices.nbytes() + parts->values.nbytes() : nbytes();
}

Tensor Tensor::coalesce() const {
  const detail::SparseParts& parts = detail::parts_of(*this, "coalesce");
  const detail::PlaceSums sums(*this, "coalesce");
  const std::size_t count = sums.places().size();
  Sizes value_sizes = parts.values.sizes();
  value_sizes[0] = static_cast<std::int64_t>(count);
  const Tensor new_values = empty(value_sizes, dtype());
  const Tensor new_indices = empty({parts.indices.sizes()[0], value_sizes[0]}, DType::int64);
  auto* coordinates = new_indices.data_ptr<std::int64_t>();
  for (std::size_t row = 0; row < count; ++row) {
    sums.write(sums.places()[row], new_values, row);
    std::int64_t place = sums.places()[row].front().place;
    for (auto dim = static_cast<std::size_t>(new_indices.sizes()[0]); dim-- > 0;) {
      coordinates[dim * count + row] = place % sizes()[dim];
      place /= sizes()[dim];
    }
  }
  return detail::make_sparse(new_indices, new_values, sizes()).to(device());
}

Tensor Tensor::to_dense() const {
  if (layout() == Layout::strided) {
    return *this;
  }
  const detail::PlaceSums sums(*this, "to_dense");
  const Tensor dense = zeros(sizes(), dtype());
  for (const auto entries : sums.places()) {
    sums.write(entries, dense, static_cast<std::size_t>(entries.front().place));
  }
  return dense.to(device());
}

}  // namespace hocket
