#pragma once

#include <forward_list>
#include <hocket/tensor.hpp>
#include <memory>
#include <vector>

#include "array.hpp"

namespace hocket::python {

/// `hocket.Tensor`: memory of the library's, for other libraries to view.
struct PyTensor {
  Tensor tensor;
  /// The parts that a sparse tensor was made from.
  std::shared_ptr<std::forward_list<Array>> sources;
  Sizes byte_strides;  ///< For the buffer protocol.
};

struct Arrival {
  std::vector<Tensor> parts;
  bool has_waiting_stream = false;
};

/// The native half of `hocket.resized`.
struct PyResized {
  [[nodiscard]] bool is_pending() const;

  nb::object source;  ///< What the root of a broadcast sends; may be None.
  DType dtype = DType::uint8;
  Device device;
  bool is_list = false;
  std::shared_ptr<Arrival> arrived;  ///< Shared with the call that fills it.
};

/// A name, or whatever has one as NumPy's dtypes and scalar types do.
DType to_dtype(nb::handle dtype);

void bind_tensors(nb::module_& module);

}  // namespace hocket::python
