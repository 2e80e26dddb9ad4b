#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <type_traits>
#include <vector>

#include "hocket/device.hpp"
#include "hocket/dtype.hpp"
#include "hocket/export.hpp"

namespace hocket {

/// Sizes or strides, counted in elements.
using Sizes = std::vector<std::int64_t>;

namespace detail {
struct TensorImpl;
struct TensorAccess;

struct Extent {
  Extent() = default;
  template <std::convertible_to<std::int64_t> Integer>
    requires(!std::floating_point<Integer>)
  Extent(Integer size) : value(static_cast<std::int64_t>(size)) {}
  operator std::int64_t() const { return value; }

  std::int64_t value = 0;
};

/// `Sizes` as a parameter, which also takes a list such as `{vector.size()}` without narrowing.
struct Extents : Sizes {
  template <std::convertible_to<Sizes> List>
  Extents(const List& sizes) : Sizes(static_cast<const Sizes&>(sizes)) {}
  template <std::input_iterator Iterator>
  Extents(Iterator first, Iterator last) : Sizes(first, last) {}
  Extents(std::initializer_list<Extent> sizes) : Sizes(sizes.begin(), sizes.end()) {}
};
}  // namespace detail

/// A handle on shared storage, with sizes, strides and an offset.
///
/// Copies and views share the storage, and a const handle does not make the elements const.
/// Dimensions may be negative, counting from the last. Bad arguments, including sizes whose product
/// overflows, throw `invalid_argument`.
///
/// Work on a GPU is queued on the thread's current stream (see `cuda.hpp`); only copies to and from
/// the host wait for it. A sparse tensor has no strides and no address of its own: its views,
/// `data_ptr`, `contiguous` and `copy_` throw `invalid_argument`.
class HOCKET_API Tensor {
 public:
  /// An empty float32 tensor of one dimension.
  Tensor();

  /// New contiguous storage, not initialised.
  static Tensor empty(const detail::Extents& sizes, DType dtype, Device device = {});
  /// New contiguous storage, filled with zeros.
  static Tensor zeros(const detail::Extents& sizes, DType dtype, Device device = {});
  /// A view of the caller's memory, which must outlive the tensor and its views.
  static Tensor from_blob(void* pointer, const detail::Extents& sizes, DType dtype,
                          Device device = {});
  /// The same with strides, which may not be negative.
  static Tensor from_blob(void* pointer, const detail::Extents& sizes,
                          const detail::Extents& strides, DType dtype, Device device = {});
  /// Over const memory, the tensor and its views are read-only: they are refused as outputs.
  template <class T>
    requires std::is_const_v<T>
  static Tensor from_blob(T* pointer, const detail::Extents& sizes, DType dtype,
                          Device device = {}) {
    return from_blob(const_cast<std::remove_const_t<T>*>(pointer), sizes, dtype, device)
        .read_only();
  }
  template <class T>
    requires std::is_const_v<T>
  static Tensor from_blob(T* pointer, const detail::Extents& sizes, const detail::Extents& strides,
                          DType dtype, Device device = {}) {
    return from_blob(const_cast<std::remove_const_t<T>*>(pointer), sizes, strides, dtype, device)
        .read_only();
  }

  /// A sparse tensor that shares its two parts: `indices`, int64 `[d, nnz]`, gives each entry's
  /// place in the first `d` of `sizes`, and `values` is `[nnz, the other sizes...]`. Places may
  /// repeat.
  static Tensor sparse_coo(const Tensor& indices, const Tensor& values,
                           const detail::Extents& sizes);

  [[nodiscard]] std::int64_t dim() const noexcept;
  [[nodiscard]] const Sizes& sizes() const noexcept;
  [[nodiscard]] const Sizes& strides() const noexcept;
  [[nodiscard]] DType dtype() const noexcept;
  [[nodiscard]] Device device() const noexcept;
  [[nodiscard]] Layout layout() const noexcept;
  [[nodiscard]] std::int64_t numel() const noexcept;
  /// Bytes per element.
  [[nodiscard]] std::size_t element_size() const noexcept;
  /// Another name for `element_size()`.
  [[nodiscard]] std::size_t itemsize() const noexcept { return element_size(); }
  /// Always `numel() * element_size()`, for views too.
  [[nodiscard]] std::size_t nbytes() const noexcept;
  /// For a sparse tensor, the bytes of its indices and values; otherwise `nbytes()`.
  [[nodiscard]] std::size_t stored_nbytes() const noexcept;
  /// Whether the elements lie in row-major order without gaps. True when empty.
  [[nodiscard]] bool is_contiguous() const noexcept;

  /// The address of the first element.
  [[nodiscard]] void* data_ptr() const;
  /// The same, typed. Throws `invalid_argument` unless `T` is the tensor's dtype.
  template <detail::Element T>
  [[nodiscard]] T* data_ptr() const {
    return static_cast<T*>(checked_data_ptr(detail::dtype_of<T>()));
  }
  /// A new handle on the same storage.
  [[nodiscard]] Tensor data() const { return *this; }

  /// This tensor if it is contiguous, otherwise a clone.
  [[nodiscard]] Tensor contiguous() const;
  /// A contiguous copy in new storage.
  [[nodiscard]] Tensor clone() const;
  /// This tensor if it is on `device`, otherwise a contiguous copy there.
  [[nodiscard]] Tensor to(Device device) const;
  /// Copies `source`, of the same sizes and dtype, into this tensor. The two may overlap, but this
  /// tensor may not overlap itself.
  const Tensor& copy_(const Tensor& source) const;

  /// The same elements under other sizes, one of which may be -1. Throws if that needs a copy.
  [[nodiscard]] Tensor view(const detail::Extents& sizes) const;
  /// A view where possible, otherwise a copy.
  [[nodiscard]] Tensor reshape(const detail::Extents& sizes) const;
  /// A view of `length` indices of dimension `dim`, from `start`.
  [[nodiscard]] Tensor narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const;
  /// A view with two dimensions swapped.
  [[nodiscard]] Tensor transpose(std::int64_t a, std::int64_t b) const;

  /// The parts of a sparse tensor, and how many entries it has. A strided one throws.
  [[nodiscard]] Tensor indices() const;
  [[nodiscard]] Tensor values() const;
  [[nodiscard]] std::int64_t nnz() const;
  /// A sparse copy with one entry per place, in row-major order. The values of a place are added in
  /// their stored order, by the same tree and with the same rounding as the ranks' in a `sum`.
  [[nodiscard]] Tensor coalesce() const;
  /// This tensor if it is strided, otherwise a contiguous one with the sums of `coalesce`.
  [[nodiscard]] Tensor to_dense() const;

 private:
  friend struct detail::TensorAccess;
  explicit Tensor(std::shared_ptr<const detail::TensorImpl> impl) noexcept;
  [[nodiscard]] void* checked_data_ptr(DType requested) const;
  [[nodiscard]] Tensor read_only() const;

  std::shared_ptr<const detail::TensorImpl> impl_;
};

/// Joins tensors of one dtype and device along `dim`, in new storage.
HOCKET_API Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim = 0);

/// Whether sizes, dtype and the bits of every element are the same. Strides and devices may
/// differ. Sparse tensors are compared entry by entry, as stored.
HOCKET_API bool equal(const Tensor& a, const Tensor& b);

/// The elements of `tensors`, of one dtype and device, end to end in one dimension.
HOCKET_API Tensor flatten_dense_tensors(const std::vector<Tensor>& tensors);

/// Views into `flat` with the sizes of `like`: the inverse of `flatten_dense_tensors`.
HOCKET_API std::vector<Tensor> unflatten_dense_tensors(const Tensor& flat,
                                                       const std::vector<Tensor>& like);

/// Sorts `tensors` into buckets of one dtype, device and layout, keeping their order within each
/// kind. A bucket holds at most `max_bytes` by `stored_nbytes()`, unless one tensor alone is
/// larger.
HOCKET_API std::vector<std::vector<Tensor>> take_tensors(const std::vector<Tensor>& tensors,
                                                         std::size_t max_bytes);

/// `tensor` on each of `devices`, within this process: itself where it already lives, else a copy.
HOCKET_API std::vector<Tensor> broadcast(const Tensor& tensor, const std::vector<Device>& devices);

/// The same for many tensors, with one transfer per device for each bucket of `take_tensors`.
/// `result[d][i]` is `tensors[i]` on `devices[d]`; the copies of one bucket share their storage.
HOCKET_API std::vector<std::vector<Tensor>> broadcast_coalesced(
    const std::vector<Tensor>& tensors, const std::vector<Device>& devices,
    std::size_t max_bytes = std::size_t{16} << 20U);

}  // namespace hocket
