#pragma once

#include <optional>
#include <string_view>

#include "engine/operation.hpp"
#include "hocket/buffer.hpp"

namespace hocket::detail {

/// Checks the buffer arguments of one call and reduces them to contiguous memory, packing what is
/// strided. It writes none of them. Its errors name the call and the argument.
class Arguments {
 public:
  enum class Access { read, write, read_write };

  Arguments(Verb verb, Operation& operation) : verb_(verb), operation_(operation) {}

  Block one(const Argument& argument, std::string_view name, Access access);
  /// `part` is the number of elements on the call's other side, if that has one part.
  Parts per_rank(const Argument& argument, std::string_view name, Access access, int ranks,
                 std::optional<std::size_t> part);

  /// Of all the arguments so far, which must agree on both.
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] Device device() const { return device_; }

  /// Replaces the inputs that share memory with an output by copies. That spares part `in_place` of
  /// the side that has one per rank if it is exactly the other side.
  void separate(Parts& input, int input_parts, const Parts& output, int output_parts, int in_place);

 private:
  Block from_tensor(const Tensor& tensor, std::string_view name, Access access);
  /// The tensor, or a packed stand-in, on the caller's current stream.
  Tensor on_gpu(const Tensor& tensor, Access access);
  void check_kind(DType dtype, Device device, std::string_view name);
  void check_apart(std::span<const Tensor> outputs, std::string_view name) const;

  Verb verb_;
  Operation& operation_;
  std::string_view first_name_;
  DType dtype_ = DType::uint8;
  Device device_;
};

}  // namespace hocket::detail
