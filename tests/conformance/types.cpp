// Structs, enums, nested containers and const memory as arguments.

#include <algorithm>
#include <span>

#include "support/job.hpp"

namespace hocket::test {
namespace {

using Ints = std::vector<int>;

HOCKET_CHANNEL_SUITE(Types);

enum class Colour : std::int16_t { red, green };

struct Point {
  float x = 0;
  float y = 0;
  int id = 0;

  friend bool operator==(const Point&, const Point&) = default;
};

std::vector<Point> points(int count, int id) {
  std::vector<Point> made(count);
  std::ranges::generate(made, [&, x = 0.0F]() mutable { return Point{++x, -x, id}; });
  return made;
}

TEST_P(Types, StructsAndEnumsMove) {
  launch(3, [](Communicator& world) {
    const int rank = world.rank();
    Colour colour = rank == 1 ? Colour::green : Colour::red;
    world.broadcast(colour, 1);
    EXPECT_EQ(colour, Colour::green);

    std::array<Point, 3> all;
    world.all_gather(Point{1, 2, rank}, all);
    EXPECT_EQ(all, (std::array<Point, 3>{{{1, 2, 0}, {1, 2, 1}, {1, 2, 2}}}));

    // Pieces of a long message end inside a struct.
    const std::vector<Point> sent = points(100'003, rank);
    std::vector<Point> arrived;
    world.batch({Send{sent, (rank + 1) % 3}, Recv{resized(arrived), (rank + 2) % 3}});
    EXPECT_TRUE(arrived == points(100'003, (rank + 2) % 3));

    std::vector<std::vector<Point>> gathered;
    world.gather(points(rank * 5'001, rank), resized(gathered), 0);
    EXPECT_TRUE(rank != 0 ||
                gathered == (std::vector{points(0, 0), points(5'001, 1), points(10'002, 2)}));
  });
}

TEST_P(Types, StructsOfAnotherSizeOrLayoutAreAMismatchThoughTheBytesAddUp) {
  const auto expect_mismatch = [](const std::vector<std::string>& words, const RankBody& body) {
    launch(2, [&](Communicator& world) {
      expect_error({ErrorCode::mismatch, {}, words}, [&] {
        body(world);
        world.barrier();
      });
    });
  };
  std::vector<Point> two(2);
  std::vector<std::array<float, 2>> three(3);
  expect_mismatch({"12-byte struct", "x 2", "8-byte struct", "x 3"}, [&](Communicator& world) {
    world.broadcast(world.rank() == 0 ? Buffer(two) : three, 0);
  });
  expect_mismatch({"12-byte struct", "resized 8-byte struct"}, [&](Communicator& world) {
    world.rank() == 0 ? world.send(two, 1) : void(world.recv(resized(three), 0));
  });
  std::vector<std::array<char, 300>> large(1);
  std::vector<std::array<char, 400>> larger;
  struct Counts {
    int id;
    float x, y;
  };
  std::vector<Counts> unlike(2);
  expect_mismatch({"12-byte struct of layout"}, [&](Communicator& world) {
    world.broadcast(world.rank() == 0 ? Buffer(two) : unlike, 0);
  });
  expect_mismatch({"300-byte struct", "400-byte struct"}, [&](Communicator& world) {
    world.rank() == 0 ? world.send(large, 1) : void(world.recv(resized(larger), 0));
  });
}

TEST_P(Types, StructsAreNeitherReducedNorCutInTwo) {
  launch(2, [](Communicator& world) {
    std::vector<Point> odd(3);
    expect_error({ErrorCode::unsupported, {}, {"moved but not reduced"}},
                 [&] { world.all_reduce(Buffer(odd)); });
    expect_error({ErrorCode::invalid_argument, {}, {"`in` has 3 elements"}},
                 [&] { world.all_to_all(odd, odd); });
    std::vector<std::byte> bytes(24);
    expect_error({ErrorCode::invalid_argument, {}, {"uint8, expected 12-byte struct"}},
                 [&] { world.all_gather(Point(), bytes); });
    world.barrier();
  });
}

TEST_P(Types, VectorsOfVectorsAndOfSpansAreParts) {
  launch(3, [](Communicator& world) {
    const int rank = world.rank();
    const std::vector<Ints> parts{{}, {rank}, {rank, 10}};
    Ints own(rank);
    world.reduce_scatter(parts, own);
    EXPECT_EQ(own, (std::vector<Ints>{{}, {3}, {3, 30}}[rank]));

    Ints flat(4, -1);
    const std::span all(flat);
    world.all_gather_async(own, std::vector{all.first(0), all.last(1), all.first(2)}).wait();
    EXPECT_EQ(flat, (Ints{3, 30, -1, 3}));

    std::vector<Ints> arrived(3, Ints(rank));
    world.all_to_all(parts, arrived);
    EXPECT_EQ(arrived[2], (std::vector<Ints>{{}, {2}, {2, 10}}[rank]));

    expect_error({ErrorCode::invalid_argument, {}, {"parts 1 and 2 of `out` overlap"}}, [&] {
      world.all_gather(own, std::vector{all.first(0), all.first(1), all.first(2)});
    });
    arrived.pop_back();
    expect_error({ErrorCode::invalid_argument, {}, {"`out` has 2 parts", "3 ranks"}},
                 [&] { world.all_to_all(parts, arrived); });
    world.barrier();
  });
}

TEST_P(Types, AllToAllWorksInPlace) {
  launch(3, [](Communicator& world) {
    for (const int part : {1, 100'000}) {
      const Tensor data = numbers(3 * part, world.rank() * 1'000'000);
      world.all_to_all(data, data);
      for (int from = 0; from < 3; ++from) {
        EXPECT_TRUE(counts_from(data.narrow(0, from * part, part),
                                (from * 1'000'000) + (world.rank() * part)));
      }
    }
  });
}

TEST_P(Types, ConstMemoryIsAnInputOnly) {
  launch(2, [](Communicator& world) {
    const std::vector<int> values{1, 2, 3, 4};
    const Tensor fixed = Tensor::from_blob(values.data(), {values.size()}, DType::int32);
    std::vector<int> sums(4);
    world.all_reduce(fixed, sums);
    EXPECT_EQ(sums, (std::vector{2, 4, 6, 8}));
    expect_error({ErrorCode::invalid_argument, {}, {"`data` is read-only"}},
                 [&] { world.all_reduce(fixed.view({2, 2}).narrow(1, 0, 1)); });
    world.broadcast(world.rank() == 0 ? Buffer(fixed) : sums, 0);
    EXPECT_TRUE(world.rank() == 0 || sums == values);
  });
}

TEST_P(Types, ARootOrAnOpIsNotTakenForAnOutput) {
  launch(2, [](Communicator& world) {
    int x = world.rank() + 1;
    const int root = 1;
    ReduceOp op = ReduceOp::max;
    world.reduce(x, root);
    EXPECT_EQ(x, world.rank() == 1 ? 3 : 1);
    world.reduce_async(x, root, op).wait();
    world.reduce(x, root, {});
    world.all_reduce(x, op);
    world.all_reduce(x, {});
    world.all_reduce_async(x, op).wait();
    EXPECT_EQ(std::tuple(x, root, op), std::tuple(8, 1, ReduceOp::max));

    int sum = 0;
    world.reduce(x, sum, root);
    EXPECT_EQ(sum, world.rank() == 1 ? 16 : 0);
  });
}

}  // namespace
}  // namespace hocket::test
