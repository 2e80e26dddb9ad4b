#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

#include <map>

#include "loop.hpp"

namespace {

class Mpi : public race::Contender {
 public:
  Mpi() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Op_create([](void* in, void* out, int* count,
                     MPI_Datatype*) { race::sum_bfloat16(out, in, out, *count); },
                  1, &sum_of_halves_);
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  void barrier() override { MPI_Barrier(MPI_COMM_WORLD); }

  race::Call prepare(const race::Workload& workload, const race::Buffers& buffers) override {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Datatype type = MPI_FLOAT;
    void* in = buffers.in;
    void* out = buffers.out;
    const auto count = static_cast<int>(workload.count);
    const int partner = rank_ ^ 1;
    if (workload.dtype == "bfloat16") {
      return [=, this](int) {
        MPI_Allreduce(MPI_IN_PLACE, in, count, MPI_UINT16_T, sum_of_halves_, world);
      };
    }
    return std::map<std::string, race::Call>{
        {"all_reduce", [=](int) { MPI_Allreduce(MPI_IN_PLACE, in, count, type, MPI_SUM, world); }},
        {"reduce", [=](int root) { MPI_Reduce(in, out, count, type, MPI_SUM, root, world); }},
        {"broadcast", [=](int root) { MPI_Bcast(in, count, type, root, world); }},
        {"gather", [=](int root) { MPI_Gather(in, count, type, out, count, type, root, world); }},
        {"scatter", [=](int root) { MPI_Scatter(in, count, type, out, count, type, root, world); }},
        {"all_gather", [=](int) { MPI_Allgather(in, count, type, out, count, type, world); }},
        {"reduce_scatter",
         [=](int) { MPI_Reduce_scatter_block(in, out, count, type, MPI_SUM, world); }},
        {"all_to_all", [=](int) { MPI_Alltoall(in, count, type, out, count, type, world); }},
        {"ping_pong",
         race::ping_pong(
             rank_, [=] { MPI_Send(in, count, type, partner, 0, world); },
             [=] { MPI_Recv(out, count, type, partner, 0, world, MPI_STATUS_IGNORE); })},
    }[workload.operation];
  }

 private:
  int rank_ = 0;
  int size_ = 0;
  MPI_Op sum_of_halves_ = MPI_OP_NULL;
};

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  Mpi contender;
  race::serve(contender);
  MPI_Finalize();
}
