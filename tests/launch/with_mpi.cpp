// A program that uses MPI itself, and starts hocket from MPI's all-gather.

#include <mpi.h>

#include <cstdio>
#include <hocket/hocket.hpp>
#include <vector>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const auto all_gather = [](const void* mine, void* all, std::size_t bytes) {
    const int count = static_cast<int>(bytes);
    MPI_Allgather(mine, count, MPI_BYTE, all, count, MPI_BYTE, MPI_COMM_WORLD);
  };
  // What someone would write who does not know of that option. It must leave MPI working.
  try {
    hocket::init().barrier();
    std::puts("a plain init works");
  } catch (const hocket::Error& error) {
    std::puts(error.what());
  }
  auto world = hocket::init({.rank = rank, .world_size = size, .all_gather = all_gather});

  std::vector<int> ours{rank + 1};
  int theirs = rank + 1;
  world.all_reduce(ours);
  MPI_Allreduce(MPI_IN_PLACE, &theirs, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  std::printf("%s sum to %d\n", ours[0] == theirs ? "both" : "they do not", theirs);
  world.close();
  MPI_Finalize();
}
