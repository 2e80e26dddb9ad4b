// Reductions, by the library's kernels where they have the op and the type, and else by a function.

#include "ops.hpp"
#include "work.hpp"

namespace hocket::mpi {

namespace {

struct Typing {
  Buffer operator()(Bytes bytes) const {
    return borrowed(bytes.data(), bytes.size() >> std::countr_zero(element_size(dtype)), dtype);
  }
  DType dtype;
};

/// Calls `run(how, as)`, where `how` is an op of the library's and `as` gives bytes their dtype.
void with_op(MPI_Op handle, MPI_Datatype of, const auto& run) {
  Op& op = Table<Op>::at(handle);
  Datatype& type = Table<Datatype>::at(of);
  const bool is_native = op.is_native_for(type);
  const Typing as{is_native ? *type.basic->dtype : DType::uint8};
  is_native || type.size == 0 ? run(op.native, as) : run(op.function_for(type), as);
}

/// `out`, holding the operands.
Bytes loaded(Work& work, const void* in, void* out, MPI_Count count, MPI_Datatype type) {
  const Bytes data = work.output({out, count, type}, in == MPI_IN_PLACE);
  if (in != MPI_IN_PLACE && in != out) {
    Region(in, count, type).pack(data);
  }
  return data;
}

}  // namespace

void Allreduce(Work& work, const void* in, void* out, MPI_Count count, MPI_Datatype type, MPI_Op op,
               MPI_Comm comm) {
  work.collective_on(comm);
  with_op(op, type, [&](const auto& how, const auto& as) {
    const Bytes result = work.output({out, count, type}, in == MPI_IN_PLACE);
    in == MPI_IN_PLACE ? HOCKET_RUN(all_reduce, as(result), how)
                       : HOCKET_RUN(all_reduce, as(work.input({in, count, type})), as(result), how);
  });
}

void Reduce(Work& work, const void* in, void* out, MPI_Count count, MPI_Datatype type, MPI_Op op,
            int root, MPI_Comm comm) {
  const bool is_root = work.is_root(comm, root);
  const bool is_in_place = is_root && in == MPI_IN_PLACE;
  with_op(op, type, [&](const auto& how, const auto& as) {
    const Buffer result = as(is_root ? work.output({out, count, type}, is_in_place) : Bytes());
    is_in_place ? HOCKET_RUN(reduce, result, int{root}, how)
                : HOCKET_RUN(reduce, as(work.input({in, count, type})), result, root, how);
  });
}

void Scan(Work& work, const void* in, void* out, MPI_Count count, MPI_Datatype type, MPI_Op op,
          MPI_Comm comm) {
  work.collective_on(comm);
  with_op(op, type, [&](const auto& how, const auto& as) {
    const Buffer data = as(loaded(work, in, out, count, type));
    HOCKET_RUN(scan, data, how);
  });
}

void Exscan(Work& work, const void* in, void* out, MPI_Count count, MPI_Datatype type, MPI_Op op,
            MPI_Comm comm) {
  // Programs count on rank 0's result being left alone, and it may be a null pointer.
  const bool is_first = work.collective_on(comm).rank == 0;
  with_op(op, type, [&](const auto& how, const auto& as) {
    const Buffer data = as(is_first ? work.copy_of({in == MPI_IN_PLACE ? out : in, count, type})
                                    : loaded(work, in, out, count, type));
    HOCKET_RUN(exclusive_scan, data, how);
  });
}

void Reduce_scatter(Work& work, const void* in, void* out, const auto* counts, MPI_Datatype type,
                    MPI_Op op, MPI_Comm comm) {
  const std::span all = array_of(counts, work.collective_on(comm).size);
  with_op(op, type, [&](const auto& how, const auto& as) {
    std::vector<Tensor> parts;
    for (MPI_Count skipped = 0; const MPI_Count count : all) {
      const Bytes part = work.input({in == MPI_IN_PLACE ? out : in, count, type, skipped});
      parts.push_back(
          Tensor::from_blob(part.data(), {part.size() / element_size(as.dtype)}, as.dtype));
      skipped += count;
    }
    HOCKET_RUN(reduce_scatter, parts, as(work.output({out, all[work.comm->rank], type})), how);
  });
}

void Reduce_scatter_block(Work& work, const void* in, void* out, MPI_Count count, MPI_Datatype type,
                          MPI_Op op, MPI_Comm comm) {
  const MPI_Count total = checked_product(count, work.collective_on(comm).size);
  with_op(op, type, [&](const auto& how, const auto& as) {
    const Buffer own = as(work.output({out, count, type}));
    HOCKET_RUN(reduce_scatter, as(work.input({in == MPI_IN_PLACE ? out : in, total, type})), own,
               how);
  });
}

void Reduce_local(Work& work, const void* in, void* out, MPI_Count count, MPI_Datatype type,
                  MPI_Op op) {
  const ReduceFunction function = Table<Op>::at(op).function_for(Table<Datatype>::at(type));
  if (const Bytes right = work.output({out, count, type}, true); !right.empty()) {
    function.combine(work.input({in, count, type}).data(), right.data(),
                     right.size() / function.item_bytes);
  }
}

}  // namespace hocket::mpi

#include "entries/reductions.inc"
