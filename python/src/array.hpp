#pragma once

#include <hocket/hocket.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/view.hpp"
#include "capsules.hpp"
#include "element_types.hpp"
#include "interpreter.hpp"
#include "storage_pin.hpp"

namespace hocket::python {

struct Exporter;

/// The memory of one Python object, held for as long as this lives. Needs the GIL.
class Array {
 public:
  /// `name` is the argument's, for errors.
  Array(nb::handle object, const char* name, bool is_written);
  Array(const Array&) = delete;

  [[nodiscard]] const char* name() const { return name_; }
  [[nodiscard]] detail::Argument argument() const {
    if (view_.sizes.size() <= 1 && view_.struct_bytes == 0 && !view_.is_read_only &&
        view_.device == Device() && view_.is_contiguous()) {
      return {view_.data, {view_.count()}, view_.dtype};  // Which needs fewer checks.
    }
    return {.address = &view_, .count = 1, .form = detail::Argument::Form::view};
  }
  /// Not for structs.
  [[nodiscard]] Tensor as_tensor() const;
  /// For memory on a GPU, the stream that its data is ordered on.
  [[nodiscard]] const std::optional<cuda::Stream>& stream() const { return stream_; }
  /// Has its owner refuse to resize it, for a call that is left pending.
  void pin();
  /// Whether its owner has moved to other memory all the same, as at torch's `share_memory_`.
  [[nodiscard]] bool has_moved() const;

 private:
  struct HeldBuffer : Py_buffer {
    HeldBuffer() { obj = nullptr; }
    ~HeldBuffer() { PyBuffer_Release(this); }
  };

  void view_buffer(nb::handle object);
  /// For a NumPy array whose dtype has no `struct` format.
  bool view_unformatted(nb::handle object);
  void view_exchanged(nb::handle object, const Exporter& exporter);
  void view_exported(nb::handle object, Exporter& exporter);
  template <class Managed>
  void hold(Managed* managed);
  void view(const DLTensor& tensor);
  void set_item_type(ItemType type);
  void hold_storage(nb::handle object, const Exporter& exporter);
  void check_not_lazy(nb::handle object, nb::handle is_lazy, const char* meaning) const;
  [[noreturn]] void refuse_as(const std::string& problem, PyObject* type = PyExc_ValueError) const;

  const char* name_;
  bool is_written_;
  HeldBuffer buffer_;
  std::unique_ptr<void, void (*)(void*)> managed_{nullptr, nullptr};
  nb::object lender_;
  nb::object storage_;
  std::uintptr_t storage_address_ = 0;
  std::optional<StoragePin> storage_pin_;
  nb::object weak_reference_;
  detail::View view_;
  std::vector<detail::Footprint::Field> fields_;
  std::optional<cuda::Stream> stream_;
};

}  // namespace hocket::python
