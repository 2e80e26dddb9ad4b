#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "hocket/tensor.hpp"
#include "support/values.hpp"

namespace hocket::test {

/// How a buffer lies in its storage. A count that cannot be laid out in two dimensions is stepped.
enum class Spacing : std::uint8_t { contiguous, unaligned, stepped, columns, transposed };

/// A tensor with filler around it and in its gaps, so that a stray write shows.
class Guarded {
 public:
  /// Turns a CPU tensor of bytes into the storage to use.
  using Place = std::function<Tensor(const Tensor&)>;

  /// A buffer that holds `pieces`, end to end.
  Guarded(const std::vector<Values>& pieces, Spacing spacing, const Place& place);

  [[nodiscard]] const Tensor& tensor() const { return tensor_; }

  /// How the buffer differs from `pieces` (see `is_close`) or its surroundings from filler; empty
  /// if they do not. Spoils the contents.
  [[nodiscard]] std::string difference(const std::vector<Values>& pieces, int roundings) const;

 private:
  /// Calls `visit(offset, index, expected, length)` for stretches that are contiguous both in the
  /// storage and in a piece's cycle.
  template <class Visit>
  void for_each_run(const std::vector<Values>& pieces, const Visit& visit) const;

  std::int64_t margin_ = 64;  // Bytes before the first element, and after the last.
  std::int64_t columns_ = 1;
  std::int64_t row_stride_ = 1;
  std::int64_t column_stride_ = 1;
  Tensor storage_;
  Tensor tensor_;
};

}  // namespace hocket::test
