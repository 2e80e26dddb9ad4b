#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "api/view.hpp"
#include "base/errors.hpp"
#include "engine/operation.hpp"
#include "hocket/buffer.hpp"

namespace hocket::detail {

// Of an argument of the form `list` or `nested`.
std::size_t length_of_list(const Argument& list);
Argument part_of_list(const Argument& list, std::size_t index);

/// Checks the buffer arguments of one call and reduces them to contiguous memory, with stand-ins
/// for what is strided. It writes none of them. Its errors name the call and the argument. The
/// checks of plain memory are inline, since they are a good part of a small call's time.
class Arguments {
 public:
  enum class Access { read, write, read_write };

  Arguments(Verb verb, Operation& operation) : verb_(verb), operation_(operation) {}

  Block one(const Argument& argument, std::string_view name, Access access) {
    if (argument.form == Argument::Form::memory) {
      return from_memory(argument, name);
    }
    if (argument.form == Argument::Form::view) {
      return from_view(*static_cast<const View*>(argument.address), name, access);
    }
    if (argument.form != Argument::Form::tensor) [[unlikely]] {
      refuse_resized(name);
    }
    return from_tensor(*static_cast<const Tensor*>(argument.address), name, access);
  }

  /// `part` is the number of elements on the call's other side, if that has one part.
  void per_rank(const Argument& argument, std::string_view name, Access access, int ranks,
                std::optional<std::size_t> part, Parts& into) {
    if (argument.form == Argument::Form::list || argument.form == Argument::Form::nested) {
      into.list = from_list(argument, name, access, ranks);
      return;
    }
    const Block whole = one(argument, name, access);
    if (whole.count % (ranks * std::max<std::size_t>(kind_.struct_bytes, 1)) != 0) [[unlikely]] {
      refuse_parts(name, whole.count, ranks, part);
    }
    into.first = {whole.data, whole.count / ranks};
  }

  /// For an output that is `resized`. It comes last, and copies what of `input` lies inside it.
  Resizer* resized(const Argument& output, std::string_view name, Parts& input, int input_parts);

  // Of all the arguments so far, which must agree on these.
  void set_kind_of(Signature& signature) const {
    signature.dtype = kind_.dtype;
    if (kind_.struct_bytes > 0) [[unlikely]] {
      set_struct_of(signature);
    }
  }
  /// What messages count in: a struct is many elements to the library.
  [[nodiscard]] std::size_t items_in(std::size_t count) const {
    return count / std::max<std::size_t>(kind_.struct_bytes, 1);
  }
  [[nodiscard]] Device device() const { return kind_.device; }

  /// Replaces the inputs that share memory with an output by copies. That spares part `in_place` of
  /// the side that has one per rank if it is exactly the other side.
  void separate(Parts& input, int input_parts, const Parts& output, int output_parts,
                int in_place) {
    if (!input.list.empty() || !output.list.empty() ||
        touch({input.first.data, input.first.count * input_parts},
              {output.first.data, output.first.count * output_parts})) {
      separate_parts(input, input_parts, output, output_parts, in_place);
    }
  }

 private:
  struct Kind {
    DType dtype = DType::uint8;
    Device device;
    std::uint32_t struct_bytes = 0;
    std::uint32_t layout = 0;

    [[nodiscard]] bool has_type_of(const Kind& other) const {
      return dtype == other.dtype && struct_bytes == other.struct_bytes &&
             !layouts_clash(layout, other.layout);
    }
  };

  Block from_memory(const Argument& argument, std::string_view name) {
    if (argument.address == nullptr && argument.count > 0) [[unlikely]] {
      refuse("{}: `{}` is a null pointer to {} elements", to_string(verb_), name, argument.count);
    }
    check_kind({argument.dtype, Device(), argument.struct_bytes, argument.layout}, name);
    operation_.holdings.borrows = true;
    // Inputs pass through the same type as outputs, but are never written.
    return {static_cast<std::byte*>(const_cast<void*>(argument.address)), argument.count};
  }
  [[noreturn]] void refuse_resized(std::string_view name) const;
  Block from_tensor(const Tensor& tensor, std::string_view name, Access access);
  Block from_view(const View& view, std::string_view name, Access access);
  void check_writable(bool is_read_only, std::string_view name, Access access) const;
  /// For memory that the channel cannot use where it lies.
  Block stand_in_for(Footprint items, std::string_view name, Access access);
  void check_not_overlapping(const Footprint& items, std::string_view name, Access access) const;
  /// The tensor, or a packed stand-in, on the caller's current stream.
  Tensor on_gpu(const Tensor& tensor, std::string_view name, Access access);
  std::vector<Block> from_list(const Argument& list, std::string_view name, Access access,
                               int ranks);
  /// The tensors whose storage a `resized` output may keep or drop, having checked their kind.
  std::vector<Tensor> present_tensors(const Argument& output, std::string_view name);
  void separate_parts(Parts& input, int input_parts, const Parts& output, int output_parts,
                      int in_place);

  [[nodiscard]] bool touch(Block a, Block b) const {
    const std::size_t size = element_size(kind_.dtype);
    return a.count > 0 && b.count > 0 && std::less()(a.data, b.data + (b.count * size)) &&
           std::less()(b.data, a.data + (a.count * size));
  }
  void check_kind(const Kind& kind, std::string_view name) {
    if (first_name_.empty()) {
      first_name_ = name;
      kind_ = kind;
    } else if (!kind.has_type_of(kind_) || kind.device != kind_.device) [[unlikely]] {
      refuse_kind(kind, name);
    }
  }
  [[noreturn]] void refuse_kind(Kind kind, std::string_view name) const;
  void set_struct_of(Signature& signature) const;
  [[noreturn]] void refuse_parts(std::string_view name, std::size_t count, int ranks,
                                 std::optional<std::size_t> part) const;
  void check_apart(std::span<const Footprint> outputs, std::string_view name,
                   std::string_view noun) const;

  Verb verb_;
  Operation& operation_;
  std::string_view first_name_;
  Kind kind_;
};

}  // namespace hocket::detail
