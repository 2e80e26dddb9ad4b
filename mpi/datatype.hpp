#pragma once

#include <hocket/hocket.hpp>
#include <optional>

#include "attributes.hpp"

namespace hocket::mpi {

inline MPI_Count checked_product(MPI_Count a, MPI_Count b, MPI_Count plus = 0) {
  MPI_Count result = 0;
  require(!__builtin_mul_overflow(a, b, &result) && !__builtin_add_overflow(result, plus, &result),
          MPI_ERR_COUNT, "{} x {} + {} does not fit in 64 bits", a, b, plus);
  return result;
}

/// Applies a predefined op to packed items, and says whether the type has it.
using Combine = bool(MPI_Op op, const void* left, void* right, std::size_t count);

/// A tree whose leaves are numbers, so its memory does not grow with the counts.
struct Datatype : Object<Datatype> {
  static constexpr Kind kind{"datatype", MPI_DATATYPE_NULL, MPI_ERR_TYPE};
  Datatype() {}  // NOLINT(modernize-use-equals-default): the base's is private.

  /// `blocks` of `length` items each, the first `offset` bytes in and the rest `stride` apart.
  struct Run {
    std::shared_ptr<Datatype> type;
    MPI_Count offset = 0, length = 1, blocks = 1, stride = 0;
  };
  void add(const Run& run);

  std::vector<Run> runs;
  MPI_Count size = 0, elements = 0, alignment = 1;
  MPI_Count lb = 0, extent = 0, true_lb = 0, true_extent = 0;
  bool has_bounds = false;
  bool is_dense = true;  ///< Whether an item's bytes lie together and in order.
  bool is_committed = false;
  const Datatype* basic = nullptr;  ///< The predefined type that it is made of, if there is one.
  Labels labels;

  // For the predefined.
  std::optional<DType> dtype;
  DType sent_as = DType::uint8;  ///< The same for types that a receive may take for each other.
  MPI_Count component_bytes = 1;
  Combine* combine = nullptr;

  // The constructor's arguments, for MPI_Type_get_contents.
  int combiner = MPI_COMBINER_NAMED;
  std::vector<int> integers;
  std::vector<MPI_Count> addresses, large_counts;
  std::vector<std::shared_ptr<Datatype>> ingredients;
};

/// The three arguments that name a program's data.
struct Region {
  Region(const void* first, MPI_Count items, Datatype& of)
      : address(reinterpret_cast<MPI_Aint>(first)),
        count(items),
        type(&of),
        bytes(checked_product(items, of.size)) {}
  /// Checks them, and starts `skipped` items in.
  Region(const void* first, MPI_Count items, MPI_Datatype of, MPI_Count skipped = 0)
      : Region(first, items, Table<Datatype>::at(items == 0 ? MPI_BYTE : of)) {
    require_count(count);
    require(type->is_committed, MPI_ERR_TYPE, "the datatype has not been committed");
    require(bytes == 0 || (first != MPI_IN_PLACE && address + type->true_lb != 0), MPI_ERR_BUFFER,
            "a buffer is a null pointer, or MPI_IN_PLACE where that is not allowed");
    address = checked_product(skipped, type->extent, address);
  }

  [[nodiscard]] bool is_dense() const {
    return bytes == 0 || (type->is_dense && (count == 1 || type->extent == type->size));
  }
  [[nodiscard]] std::span<std::byte> dense_bytes() const {
    return {reinterpret_cast<std::byte*>(address + type->true_lb), static_cast<std::size_t>(bytes)};
  }
  /// Both stop at the end of `packed`.
  void pack(std::span<std::byte> packed) const;
  void unpack(std::span<const std::byte> packed) const;

  MPI_Aint address;
  MPI_Count count;
  Datatype* type;
  MPI_Count bytes;
};

/// Stores a size, or MPI_UNDEFINED if it does not fit.
template <class Count>
void store(Count* out, MPI_Count value) {
  *out = std::in_range<Count>(value) ? static_cast<Count>(value) : MPI_UNDEFINED;
}

// MPICH's status keeps a count of bytes in two parts, with the flag for cancelling between them.
inline MPI_Count bytes_in(const MPI_Status& status) {
  return static_cast<unsigned>(status.count_lo) +
         (MPI_Count{status.count_hi_and_cancelled >> 1} << 32);
}
inline void set_bytes(MPI_Status& status, MPI_Count bytes, bool is_cancelled) {
  status.count_lo = static_cast<int>(bytes);
  status.count_hi_and_cancelled = static_cast<int>(bytes >> 32 << 1) + (is_cancelled ? 1 : 0);
}
inline bool is_cancelled(const MPI_Status& status) { return status.count_hi_and_cancelled & 1; }

}  // namespace hocket::mpi
