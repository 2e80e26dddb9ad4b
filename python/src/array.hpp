#pragma once

#include <hocket/hocket.hpp>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "capsules.hpp"
#include "interpreter.hpp"

namespace hocket::python {

/// The memory of one Python object, held for as long as this lives. It is used where it lies,
/// unless its strides are such that a Tensor cannot describe them. Needs the GIL to be made and
/// destroyed.
class Array {
 public:
  /// `name` is the argument's, for errors.
  Array(nb::handle object, const char* name, bool is_written);
  Array(const Array&) = delete;

  [[nodiscard]] const detail::Argument& argument() const { return argument_; }
  /// Not for structs.
  [[nodiscard]] Tensor as_tensor() const;
  /// For memory on a GPU, the stream that its data is ordered on.
  [[nodiscard]] const std::optional<cuda::Stream>& stream() const { return stream_; }

  [[nodiscard]] bool needs_write_back() const { return is_written_ && packed_ != nullptr; }
  /// Needs no GIL.
  void write_back() const;

 private:
  struct View {
    std::byte* data = nullptr;
    std::span<const std::int64_t> sizes;
    const std::int64_t* strides = nullptr;  ///< Null if it is contiguous.
    std::int64_t stride_bytes = 1;          ///< The unit of `strides`.
    std::size_t item_bytes = 0;
    std::optional<DType> dtype;  ///< None for structs.
    Device device;
    bool is_read_only = false;

    [[nodiscard]] std::size_t count() const;
    [[nodiscard]] bool is_contiguous() const;
  };
  struct HeldBuffer : Py_buffer {
    HeldBuffer() { obj = nullptr; }
    ~HeldBuffer() { PyBuffer_Release(this); }
  };

  void view_buffer();
  void view_exchanged(nb::handle object, const DLPackExchangeAPI& api);
  void view_exported(nb::handle object);
  template <class Managed>
  void hold(Managed* managed);
  void choose_form();
  void pack();
  void copy_items(std::byte* strided, std::size_t dim, std::byte*& packed, bool is_packing) const;
  [[noreturn]] void refuse_as(const std::string& problem, PyObject* type = PyExc_ValueError) const;

  const char* name_;
  bool is_written_;
  HeldBuffer buffer_;
  std::unique_ptr<void, void (*)(void*)> managed_{nullptr, nullptr};
  View view_;
  std::optional<cuda::Stream> stream_;
  Tensor tensor_;
  std::unique_ptr<std::byte[]> packed_;
  detail::Argument argument_;
};

}  // namespace hocket::python
