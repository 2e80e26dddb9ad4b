// Heat spreads over a plate that the ranks share as a grid of tiles. This is plain MPI: build it
// with MPICH's mpicc, and run it with mpiexec or with `hocket run --mpi`.

#include <math.h>
#include <mpi.h>
#include <stdio.h>

enum { side = 64, rim = side + 2 };

static double tiles[2][rim][rim];

// Fills the rim of `tile` with the edges of its neighbours.
static void swap_edges(double tile[rim][rim], MPI_Comm grid, MPI_Datatype column) {
  int up = 0, down = 0, left = 0, right = 0;
  MPI_Cart_shift(grid, 0, 1, &up, &down);
  MPI_Cart_shift(grid, 1, 1, &left, &right);
  MPI_Request requests[8];
  MPI_Irecv(&tile[0][1], side, MPI_DOUBLE, up, 0, grid, &requests[0]);
  MPI_Irecv(&tile[side + 1][1], side, MPI_DOUBLE, down, 0, grid, &requests[1]);
  MPI_Irecv(&tile[1][0], 1, column, left, 0, grid, &requests[2]);
  MPI_Irecv(&tile[1][side + 1], 1, column, right, 0, grid, &requests[3]);
  MPI_Isend(&tile[1][1], side, MPI_DOUBLE, up, 0, grid, &requests[4]);
  MPI_Isend(&tile[side][1], side, MPI_DOUBLE, down, 0, grid, &requests[5]);
  MPI_Isend(&tile[1][1], 1, column, left, 0, grid, &requests[6]);
  MPI_Isend(&tile[1][side], 1, column, right, 0, grid, &requests[7]);
  MPI_Status statuses[8];
  MPI_Waitall(8, requests, statuses);
}

// Returns the largest change.
static double relax(double from[rim][rim], double to[rim][rim]) {
  double change = 0;
  for (int y = 1; y <= side; ++y) {
    for (int x = 1; x <= side; ++x) {
      to[y][x] = (from[y - 1][x] + from[y + 1][x] + from[y][x - 1] + from[y][x + 1]) / 4;
      change = fmax(change, fabs(to[y][x] - from[y][x]));
    }
  }
  return change;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0, size = 0, dims[2] = {0, 0}, periods[2] = {0, 0};
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Dims_create(size, 2, dims);
  MPI_Comm grid = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 0, &grid);
  MPI_Comm_rank(grid, &rank);
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(side, 1, rim, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);

  if (rank == 0) {
    tiles[0][side][side] = 1000;
  }
  int step = 0;
  double change = 0;
  do {
    swap_edges(tiles[step % 2], grid, column);
    change = relax(tiles[step % 2], tiles[(step + 1) % 2]);
    MPI_Allreduce(MPI_IN_PLACE, &change, 1, MPI_DOUBLE, MPI_MAX, grid);
    ++step;
  } while (change > 0.5);

  struct {
    double heat;
    int rank;
  } own = {0, rank}, warmest;
  for (int cell = 0; cell < side * side; ++cell) {
    own.heat += tiles[step % 2][1 + (cell / side)][1 + (cell % side)];
  }
  MPI_Reduce(&own, &warmest, 1, MPI_DOUBLE_INT, MPI_MAXLOC, 0, grid);
  if (rank == 0) {
    printf("%d x %d tiles settled in %d steps; tile %d is warmest, with %.9f\n", dims[0], dims[1],
           step, warmest.rank, warmest.heat);
  }

  MPI_Type_free(&column);
  MPI_Comm_free(&grid);
  MPI_Finalize();
  return 0;
}
