#pragma once

#include <functional>

#include "datatype.hpp"

namespace hocket::mpi {

struct Op : Object<Op> {
  static constexpr Kind kind{"op", MPI_OP_NULL, MPI_ERR_OP};
  Op(const char* its_name, bool commutes) : name(its_name), is_commutative(commutes) {}

  /// Whether the library's kernels have this op for `type`.
  [[nodiscard]] bool is_native_for(const Datatype& type) const {
    return type.basic != nullptr && type.basic->dtype && type.basic->dtype <= last_native;
  }
  /// The op as a function of packed items of `type`. Refuses a type that does not have it.
  [[gnu::noinline]] ReduceFunction function_for(Datatype& type);

  const char* name;
  bool is_commutative;
  ReduceOp native = ReduceOp::sum;
  std::optional<DType> last_native;  ///< The kernels have it for the dtypes up to this one.
  std::function<void(void* left, void* right, MPI_Count count, MPI_Datatype type)> own;
};

}  // namespace hocket::mpi
