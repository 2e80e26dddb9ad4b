// Collectives that only move data. They move bytes, so ranks may describe those differently.

#include "work.hpp"

namespace hocket::mpi {

namespace {

/// A part for each rank, where `region_of(rank)` says. In place, this rank's own is read too.
std::vector<Bytes> parts(Work& work, const auto& region_of, bool are_outputs,
                         bool is_in_place = false) {
  std::vector<Bytes> all(work.comm->size);
  for (int rank = 0; rank < work.comm->size; ++rank) {
    all[rank] = are_outputs ? work.output(region_of(rank), is_in_place && rank == work.comm->rank)
                            : work.input(region_of(rank));
  }
  return all;
}

std::vector<Bytes> inputs(Work& work, auto region_of) { return parts(work, region_of, false); }
std::vector<Bytes> outputs(Work& work, auto region_of, bool is_in_place = false) {
  return parts(work, region_of, true, is_in_place);
}

auto varying(const Work& work, const void* data, const auto* counts, const auto* offsets,
             MPI_Datatype type) {
  return [=, size = work.comm->size](int rank) {
    return Region(data, array_of(counts, size)[rank], type, array_of(offsets, size)[rank]);
  };
}

auto of_each_type(const Work& work, const void* data, const auto* counts, const auto* offsets,
                  const MPI_Datatype* types) {
  return [=, size = work.comm->size](int rank) {
    const MPI_Aint address = reinterpret_cast<MPI_Aint>(data) + array_of(offsets, size)[rank];
    return Region(reinterpret_cast<void*>(address), array_of(counts, size)[rank],
                  array_of(types, size)[rank]);
  };
}

Region for_all(const Work& work, const void* data, MPI_Count count, MPI_Datatype type) {
  require_count(count);
  return {data, checked_product(count, work.comm->size), type};
}

Bytes own_part(const Work& work, Bytes all) {
  const std::size_t bytes = all.size() / work.comm->size;
  return all.subspan(work.comm->rank * bytes, bytes);
}

/// Where the root of a scatter in place has its own part put.
Bytes spare(Work& work, Bytes own) { return work.copy_of({own.data(), std::ssize(own), MPI_BYTE}); }

}  // namespace

void Barrier(Work& work, MPI_Comm comm) {
  work.collective_on(comm);
  HOCKET_RUN(barrier);
}

void Bcast(Work& work, void* data, MPI_Count count, MPI_Datatype type, int root, MPI_Comm comm) {
  const bool is_root = work.is_root(comm, root);
  const Region region(data, count, type);
  const Bytes bytes = is_root ? work.input(region) : work.output(region);
  HOCKET_RUN(broadcast, bytes, root);
}

void Gather(Work& work, const void* in, MPI_Count in_count, MPI_Datatype in_type, void* out,
            MPI_Count out_count, MPI_Datatype out_type, int root, MPI_Comm comm) {
  const bool is_root = work.is_root(comm, root);
  const bool is_in_place = is_root && in == MPI_IN_PLACE;
  const Bytes all =
      is_root ? work.output(for_all(work, out, out_count, out_type), is_in_place) : Bytes();
  const Bytes own = is_in_place ? own_part(work, all) : work.input({in, in_count, in_type});
  HOCKET_RUN(gather, own, all, root);
}

void Gatherv(Work& work, const void* in, MPI_Count in_count, MPI_Datatype in_type, void* out,
             const auto* counts, const auto* offsets, MPI_Datatype out_type, int root,
             MPI_Comm comm) {
  const bool is_root = work.is_root(comm, root);
  const bool is_in_place = is_root && in == MPI_IN_PLACE;
  const auto all = is_root
                       ? outputs(work, varying(work, out, counts, offsets, out_type), is_in_place)
                       : std::vector<Bytes>();
  const Bytes own = is_in_place ? all[root] : work.input({in, in_count, in_type});
  HOCKET_RUN(gather, own, all, root);
}

void Scatter(Work& work, const void* in, MPI_Count in_count, MPI_Datatype in_type, void* out,
             MPI_Count out_count, MPI_Datatype out_type, int root, MPI_Comm comm) {
  const bool is_root = work.is_root(comm, root);
  const Bytes all = is_root ? work.input(for_all(work, in, in_count, in_type)) : Bytes();
  const Bytes own = is_root && out == MPI_IN_PLACE ? spare(work, own_part(work, all))
                                                   : work.output({out, out_count, out_type});
  HOCKET_RUN(scatter, all, own, root);
}

void Scatterv(Work& work, const void* in, const auto* counts, const auto* offsets,
              MPI_Datatype in_type, void* out, MPI_Count out_count, MPI_Datatype out_type, int root,
              MPI_Comm comm) {
  const bool is_root = work.is_root(comm, root);
  auto all =
      is_root ? inputs(work, varying(work, in, counts, offsets, in_type)) : std::vector<Bytes>();
  const Bytes own = is_root && out == MPI_IN_PLACE ? all[root] = Bytes()
                                                   : work.output({out, out_count, out_type});
  HOCKET_RUN(scatter, all, own, root);
}

void Allgather(Work& work, const void* in, MPI_Count in_count, MPI_Datatype in_type, void* out,
               MPI_Count out_count, MPI_Datatype out_type, MPI_Comm comm) {
  work.collective_on(comm);
  const Bytes all = work.output(for_all(work, out, out_count, out_type), in == MPI_IN_PLACE);
  const Bytes own = in == MPI_IN_PLACE ? own_part(work, all) : work.input({in, in_count, in_type});
  HOCKET_RUN(all_gather, own, all);
}

void Allgatherv(Work& work, const void* in, MPI_Count in_count, MPI_Datatype in_type, void* out,
                const auto* counts, const auto* offsets, MPI_Datatype out_type, MPI_Comm comm) {
  const int rank = work.collective_on(comm).rank;
  const auto all = outputs(work, varying(work, out, counts, offsets, out_type), in == MPI_IN_PLACE);
  const Bytes own = in == MPI_IN_PLACE ? all[rank] : work.input({in, in_count, in_type});
  HOCKET_RUN(all_gather, own, all);
}

void Alltoall(Work& work, const void* in, MPI_Count in_count, MPI_Datatype in_type, void* out,
              MPI_Count out_count, MPI_Datatype out_type, MPI_Comm comm) {
  work.collective_on(comm);
  const Region to = for_all(work, out, out_count, out_type);
  const Bytes sent = work.input(in == MPI_IN_PLACE ? to : for_all(work, in, in_count, in_type));
  const Bytes received = work.output(to);
  HOCKET_RUN(all_to_all, sent, received);
}

void Alltoallv(Work& work, const void* in, const auto* in_counts, const auto* in_offsets,
               MPI_Datatype in_type, void* out, const auto* out_counts, const auto* out_offsets,
               MPI_Datatype out_type, MPI_Comm comm) {
  work.collective_on(comm);
  const auto to = varying(work, out, out_counts, out_offsets, out_type);
  const auto sent =
      inputs(work, in == MPI_IN_PLACE ? to : varying(work, in, in_counts, in_offsets, in_type));
  const auto received = outputs(work, to);
  HOCKET_RUN(all_to_all, sent, received);
}

void Alltoallw(Work& work, const void* in, const auto* in_counts, const auto* in_offsets,
               const MPI_Datatype* in_types, void* out, const auto* out_counts,
               const auto* out_offsets, const MPI_Datatype* out_types, MPI_Comm comm) {
  work.collective_on(comm);
  const auto to = of_each_type(work, out, out_counts, out_offsets, out_types);
  const auto sent = inputs(
      work, in == MPI_IN_PLACE ? to : of_each_type(work, in, in_counts, in_offsets, in_types));
  const auto received = outputs(work, to);
  HOCKET_RUN(all_to_all, sent, received);
}

}  // namespace hocket::mpi

#include "entries/collectives.inc"
