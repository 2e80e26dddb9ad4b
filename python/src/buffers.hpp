#pragma once

#include <forward_list>
#include <memory>
#include <optional>
#include <vector>

#include "array.hpp"
#include "tensor.hpp"

namespace hocket::python {

/// The buffer arguments of one call, as the library takes them. Needs the GIL.
class Buffers {
 public:
  enum class Use { ignored, read, written };

  detail::Argument one(nb::handle object, const char* name, Use use);
  /// Also takes a list or a tuple.
  detail::Argument per_rank(nb::handle object, const char* name, Use use);
  /// What a receive has left in its output.
  detail::Argument received(nb::handle output);
  /// For the root of a broadcast.
  detail::Argument source(nb::handle object, const char* name);

  void keep(nb::object object) { kept_.push_front(std::move(object)); }

  /// The stream to make the call on, if any of it is on a GPU.
  [[nodiscard]] const std::optional<cuda::Stream>& stream() const { return stream_; }
  /// The GPU that it is on, or else whichever is current.
  [[nodiscard]] Device gpu() const { return stream_ ? stream_->device() : gpu_of_resized_; }

  /// Its `resized` outputs may be used from now on, in that stream's order.
  void note_waiting_stream();
  void pin();
  /// The name of one that has moved to other memory, or null.
  [[nodiscard]] const char* find_moved() const;

 private:
  const Array& add(nb::handle object, const char* name, bool is_written);
  void follow(const std::optional<cuda::Stream>& producer);
  detail::Argument fill(PyResized& output, const char* name);
  /// Drops what its last call left in it, unless that call is still pending.
  void empty(PyResized& output, const char* name) const;
  detail::Argument from_own_type(nb::handle object, const char* name, Use use, bool may_be_list);

  std::forward_list<Array> arrays_;
  std::forward_list<std::vector<detail::Argument>> lists_;
  std::vector<std::shared_ptr<Arrival>> arrivals_;
  std::forward_list<nb::object> kept_;
  std::optional<cuda::Stream> stream_;
  Device gpu_of_resized_ = DeviceType::cuda;
};

void bind_overlaps(nb::module_& module);

}  // namespace hocket::python
