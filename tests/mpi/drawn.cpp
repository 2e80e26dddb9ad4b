// Moves and reduces random data of random datatypes, and prints digests of all that it sees. Every
// MPI must print the same. The arguments are the first seed and how many.

#include <mpi.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <random>
#include <sstream>
#include <vector>

namespace {

using Ints = std::vector<int>;

std::mt19937 dice;  // The same on every rank.
int rank = 0;
int size = 0;
std::ostringstream line;
std::vector<MPI_Datatype> types_made;

int roll(int least, int most) { return least + static_cast<int>(dice() % (most - least + 1)); }

template <class T>
T pick(std::initializer_list<T> choices) {
  return choices.begin()[roll(0, static_cast<int>(choices.size()) - 1)];
}

template <class T>
void note(const std::vector<T>& values) {
  line << ' '
       << std::hash<std::string_view>()(
              {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
}

struct Bounds {
  explicit Bounds(MPI_Datatype type) {
    MPI_Type_size(type, &bytes);
    MPI_Type_get_extent(type, &lb, &extent);
    MPI_Aint true_lb = 0;  // MPICH's is too low for some distributed arrays.
    MPI_Type_get_true_extent(type, &true_lb, &true_ub);
    true_ub += true_lb;
  }
  int bytes = 0;
  MPI_Aint lb = 0, extent = 0, true_ub = 0;
};

/// Blocks that do not overlap, in any order.
Ints places_for(const Ints& lengths) {
  Ints order(lengths.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, dice);
  Ints places(lengths.size());
  for (int next = roll(0, 2); const int index : order) {
    places[index] = next;
    next += lengths[index] + roll(0, 1);
  }
  return places;
}

/// It is made of `leaf`, or of anything, and no two of its items overlap.
MPI_Datatype draw_type(int depth, MPI_Datatype leaf) {
  if (depth == 0) {
    return leaf != MPI_DATATYPE_NULL ? leaf : pick({MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE});
  }
  const MPI_Datatype old = draw_type(depth - 1, leaf);
  const int count = roll(1, 3);
  const int length = roll(1, 3);
  const int order = pick({MPI_ORDER_C, MPI_ORDER_FORTRAN});
  const int stride = (length + roll(0, 2)) * pick({1, 1, -1});
  const Ints lengths{roll(1, 3), roll(1, 3), roll(1, 3)};
  const Ints places = places_for(lengths);
  const Bounds inner(old);
  MPI_Datatype made = MPI_DATATYPE_NULL;
  switch (roll(0, inner.lb == 0 ? 7 : 5)) {  // An array's bounds start at 0, so its items' must.
    case 0:
      MPI_Type_contiguous(count, old, &made);
      break;
    case 1:
      MPI_Type_vector(count, length, stride, old, &made);
      break;
    case 2:
      MPI_Type_create_hvector(count, length, stride * inner.extent, old, &made);
      break;
    case 3:
      MPI_Type_indexed(3, lengths.data(), places.data(), old, &made);
      break;
    case 4:
      MPI_Type_create_resized(old, inner.lb - (8 * (count - 1)), inner.extent + pick({20, 24}),
                              &made);
      break;
    case 5: {
      const std::vector types{old, roll(0, 2) == 0 ? old : draw_type(depth - 1, leaf)};
      const MPI_Aint end = inner.lb + (lengths[0] * inner.extent) - Bounds(types[1]).lb;
      const std::vector<MPI_Aint> offsets{0, (end + 7) & ~MPI_Aint{7}};
      MPI_Type_create_struct(2, lengths.data(), offsets.data(), types.data(), &made);
      break;
    }
    case 6: {
      const Ints sizes{lengths[0] + 2, lengths[1] + 1};
      const Ints starts{roll(0, 2), roll(0, 1)};
      MPI_Type_create_subarray(2, sizes.data(), lengths.data(), starts.data(), order, old, &made);
      break;
    }
    default: {
      const Ints sizes{roll(5, 7), pick({4, 7, 8})};
      const Ints ways{MPI_DISTRIBUTE_CYCLIC, pick({MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC})};
      const Ints blocks{length, MPI_DISTRIBUTE_DFLT_DARG};
      const Ints grid{2, 2};
      MPI_Type_create_darray(4, roll(0, 3), 2, sizes.data(), ways.data(), blocks.data(),
                             grid.data(), order, old, &made);
    }
  }
  MPI_Type_commit(&made);
  return types_made.emplace_back(made);
}

/// Memory of this rank's own for `items`, with a margin that no call may touch.
struct Data {
  Data(MPI_Datatype type, int items) {
    const Bounds bounds(type);
    const MPI_Aint lead = (64 - std::min<MPI_Aint>(bounds.lb, 0)) / 4;
    words.resize(lead + ((std::abs(bounds.lb) + (items * bounds.extent)) / 4) + 16);
    std::minstd_rand own(dice() + rank);
    std::ranges::generate(words, [&] { return own() % 5; });
    origin = words.data() + (lead & ~1);
  }
  std::vector<std::uint32_t> words;
  void* origin;
};

/// Takes each word as the map x -> a x + b in two halves, and composes them.
void compose(void* left, void* right, int* count, MPI_Datatype* type) {
  const int bytes = Bounds(*type).bytes * *count;
  std::vector<std::vector<std::uint32_t>> sides(2, std::vector<std::uint32_t>(bytes / 4));
  Ints positions(3);
  MPI_Pack(left, *count, *type, sides[0].data(), bytes, &positions[0], MPI_COMM_SELF);
  MPI_Pack(right, *count, *type, sides[1].data(), bytes, &positions[1], MPI_COMM_SELF);
  std::ranges::transform(sides[0], sides[1], sides[1].begin(), [](unsigned f, unsigned g) {
    const unsigned slope = (f & 0xFFFFU) * (g & 0xFFFFU);
    const unsigned shift = (((f >> 16U) + 1) * (g & 0xFFFFU)) + (g >> 16U);
    return (slope & 0xFFFFU) | (shift << 16U);
  });
  MPI_Unpack(sides[1].data(), bytes, &positions[2], right, *count, *type, MPI_COMM_SELF);
}

/// Runs the call `name`, or its nonblocking twin.
#define EITHER(name, twin, ...)                                  \
  if (MPI_Request request = MPI_REQUEST_NULL; roll(0, 1) == 0) { \
    MPI_##name(__VA_ARGS__, MPI_COMM_WORLD);                     \
  } else {                                                       \
    MPI_##twin(__VA_ARGS__, MPI_COMM_WORLD, &request);           \
    MPI_Wait(&request, MPI_STATUS_IGNORE);                       \
  }

void describe_and_send() {
  const MPI_Datatype type = draw_type(roll(1, 3), MPI_DATATYPE_NULL);
  const Bounds bounds(type);
  line << " bounds " << bounds.bytes << ' ' << bounds.lb << ' ' << bounds.extent << ' '
       << bounds.true_ub;
  // MPICH 4.0 fails on a longer message of mixed types.
  const int count = std::min(pick({1, 2, 50}), 8000 / bounds.bytes);
  const Data in(type, count);
  const Data out(type, count);
  std::vector<char> packed(count * bounds.bytes);
  int position = 0;
  MPI_Pack(in.origin, count, type, packed.data(), count * bounds.bytes, &position, MPI_COMM_WORLD);
  MPI_Sendrecv(packed.data(), position, MPI_PACKED, (rank + 1) % size, 3, out.origin, count, type,
               (rank + size - 1) % size, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  note(packed);
  note(out.words);
}

/// One side has a derived type, and the other as many plain numbers.
void move_between_types() {
  const MPI_Datatype type = draw_type(roll(0, 2), MPI_INT);
  const int each = Bounds(type).bytes / 4;
  const int count = pick({0, 1, 3, 200});
  const int root = roll(0, size - 1);
  const bool is_in_place = roll(0, 2) == 0;
  Ints counts(size);
  std::ranges::generate(counts, [&] { return roll(0, count); });
  const Ints places = places_for(counts);
  const Data all(type, (size * (count + 1)) + 2);
  const Data plain(MPI_INT, size * count * each);
  void* own = is_in_place ? MPI_IN_PLACE : plain.origin;
  void* own_at_root = rank == root ? own : plain.origin;
  const int call = roll(0, 7);
  line << " move " << call;
  const int share = counts[rank] * each;
  if (call == 0) {
    const bool is_typed = rank % 2 == 0;
    EITHER(Bcast, Ibcast, is_typed ? all.origin : plain.origin, is_typed ? count : count * each,
           is_typed ? type : MPI_INT, root)
  } else if (call == 1) {
    EITHER(Gather, Igather, own_at_root, count * each, MPI_INT, all.origin, count, type, root)
  } else if (call == 2) {
    EITHER(Gatherv, Igatherv, own_at_root, share, MPI_INT, all.origin, counts.data(), places.data(),
           type, root)
  } else if (call == 3) {
    EITHER(Scatter, Iscatter, all.origin, count, type, own_at_root, count * each, MPI_INT, root)
  } else if (call == 4) {
    EITHER(Scatterv, Iscatterv, all.origin, counts.data(), places.data(), type, own_at_root, share,
           MPI_INT, root)
  } else if (call == 5) {
    EITHER(Allgather, Iallgather, own, count * each, MPI_INT, all.origin, count, type)
  } else if (call == 6) {
    EITHER(Allgatherv, Iallgatherv, own, share, MPI_INT, all.origin, counts.data(), places.data(),
           type)
  } else {
    EITHER(Alltoall, Ialltoall, own, count * each, MPI_INT, all.origin, count, type)
  }
  note(all.words);
  note(plain.words);
}

void reduce(MPI_Op composition) {
  const int call = roll(0, 5);
  const MPI_Op op =
      pick({MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR,
            MPI_BXOR, MPI_MINLOC, MPI_MAXLOC, composition, composition, composition});
  MPI_Datatype type = pick({MPI_INT, MPI_UNSIGNED_CHAR, MPI_SHORT, MPI_UNSIGNED_LONG});
  if (op == MPI_MINLOC || op == MPI_MAXLOC) {
    type = MPI_2INT;
  } else if (op == composition) {
    // On two ranks, MPICH overruns a buffer of its own when it scatters the result.
    type = draw_type(call >= 4 && size == 2 ? 0 : roll(0, 2), MPI_UNSIGNED);
  }
  const int count = pick({1, 2, 7, 1000});
  const int root = roll(0, size - 1);
  Ints counts(size);
  std::ranges::generate(counts, [&] { return roll(0, count); });
  const Data in(type, size * count);
  const Data out(type, size * count);
  // What lies behind a rank's share of a scattered result in place is not defined.
  void* own = call < 4 && roll(0, 2) == 0 ? MPI_IN_PLACE : in.origin;
  line << " reduce " << call;
  if (call == 0) {
    EITHER(Allreduce, Iallreduce, own, out.origin, count, type, op)
  } else if (call == 1) {
    // MPICH 4.0 crashes in a long reduction in place at another root.
    EITHER(Reduce, Ireduce, rank == 0 && root == 0 ? own : in.origin, out.origin, count, type, op,
           root)
  } else if (call == 2) {
    EITHER(Scan, Iscan, own, out.origin, count, type, op)
  } else if (call == 3) {
    EITHER(Exscan, Iexscan, own, out.origin, count, type, op)
  } else if (call == 4) {
    EITHER(Reduce_scatter, Ireduce_scatter, own, out.origin, counts.data(), type, op)
  } else {
    EITHER(Reduce_scatter_block, Ireduce_scatter_block, own, out.origin, count, type, op)
  }
  note(in.words);
  note(out.words);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Op composition = MPI_OP_NULL;
  MPI_Op_create(compose, 0, &composition);
  const int first = argc > 2 ? std::stoi(argv[1]) : 0;
  for (int seed = first; seed < first + (argc > 2 ? std::stoi(argv[2]) : 200); ++seed) {
    dice.seed(seed);
    line << "seed " << seed << " rank " << rank;
    describe_and_send();
    move_between_types();
    reduce(composition);
    line << '\n';
    for (; !types_made.empty(); types_made.pop_back()) {
      MPI_Type_free(&types_made.back());
    }
  }
  // A launcher may cut the lines of several ranks into each other.
  constexpr std::size_t room = 300;
  std::string own = line.str();
  own.resize(room * std::ranges::count(own, '\n'));
  std::string all(own.size() * size, '\0');
  const int bytes = static_cast<int>(own.size());
  MPI_Gather(own.data(), bytes, MPI_CHAR, all.data(), bytes, MPI_CHAR, 0, MPI_COMM_WORLD);
  std::erase(all, '\0');
  std::cout << all;
  MPI_Finalize();
}
