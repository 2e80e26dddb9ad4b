// Bad arguments are refused by name, before anything is sent or written.

#include "support/checker.hpp"
#include "support/job.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(BadInput);

void expect_refusal(const std::vector<std::string>& words, const std::function<void()>& call,
                    std::source_location where = std::source_location::current()) {
  expect_error({.code = ErrorCode::invalid_argument, .words = words}, call, where);
}

TEST_P(BadInput, RanksAndTagsOutOfRange) {
  launch(3, [](Communicator& world) {
    const Tensor part = numbers(2, 0);
    const Tensor whole = numbers(6, 0);
    for (const int bad : {-7, 3}) {
      const std::string given = std::to_string(bad);
      expect_refusal({"root", given}, [&] { world.broadcast(part, bad); });
      expect_refusal({"root", given}, [&] { world.reduce(part, bad); });
      expect_refusal({"root", given}, [&] { world.gather(part, whole, bad); });
      expect_refusal({"root", given}, [&] { world.scatter(whole, part, bad); });
      expect_refusal({"root", given}, [&] { world.broadcast_async(part, bad); });
      expect_refusal({"to", given}, [&] { world.send(part, bad); });
      expect_refusal({"from", given}, [&] { world.recv(part, bad); });
      expect_refusal({"ranks", given}, [&] { (void)world.subgroup({world.rank(), bad}); });
    }
    expect_refusal({"to", "-1"}, [&] { world.send(part, any_source); });
    expect_refusal({"tag", "-2"}, [&] { world.send(part, 0, -2); });
    expect_refusal({"tag", "-2"}, [&] { world.recv_async(part, 0, -2); });
    expect_refusal({"ranks"}, [&] { (void)world.subgroup({}); });
    expect_refusal({"ranks"}, [&] { (void)world.subgroup({world.rank(), world.rank()}); });
    expect_refusal({"ranks"}, [&] { (void)world.subgroup({(world.rank() + 1) % 3}); });
    expect_refusal({"timeout"}, [&] { world.set_timeout(-1s); });
    expect_refusal({"-4"}, [&] { (void)world.shared_empty({-4}, DType::int8); });

    EXPECT_TRUE(counts_from(part, 0));
    EXPECT_TRUE(counts_from(whole, 0));
    Checker(world).check_each_verb({.count = 3});
  });
}

TEST_P(BadInput, SizesAndDTypesThatDoNotFit) {
  launch(3, [](Communicator& world) {
    const int me = world.rank();
    const Tensor four = numbers(4, 0);
    const Tensor twelve = numbers(12, 0);
    const Tensor thirteen = numbers(13, 0);
    const Tensor floats = Tensor::zeros({12}, DType::float32, test_device());
    expect_refusal({"out", "13", "12"}, [&] { world.all_gather(four, thirteen); });
    expect_refusal({"out", "13", "12"}, [&] { world.gather(four, thirteen, me); });
    expect_refusal({"in", "13", "12"}, [&] { world.scatter(thirteen, four, me); });
    expect_refusal({"in", "13", "12"}, [&] { world.reduce_scatter(thirteen, four); });
    expect_refusal({"13"}, [&] { world.all_to_all(twelve, thirteen); });
    expect_refusal({"13"}, [&] { world.all_to_all(thirteen.clone(), thirteen); });
    expect_refusal({"out", "float32", "int32"}, [&] { world.all_gather(four, floats); });
    expect_refusal({"out", "float32", "int32"}, [&] { world.all_to_all(twelve, floats); });

    std::vector list{four.clone(), four.clone()};
    expect_refusal({"out", "2", "3"}, [&] { world.all_gather(four, list); });
    list.push_back(floats.narrow(0, 0, 4));
    expect_refusal({"out", "float32", "int32"}, [&] { world.all_gather(four, list); });
    list.back() = four.clone();
    list[me] = thirteen;
    expect_refusal({"out", "13", "4"}, [&] { world.all_gather(four, list); });

    for (const Tensor& tensor : {four, twelve, thirteen}) {
      EXPECT_TRUE(counts_from(tensor, 0));
    }
    Checker(world).check_each_verb({.count = 3});
  });
}

TEST_P(BadInput, OutputsThatOverlapThemselves) {
  launch(2, [](Communicator& world) {
    const Tensor storage = numbers(4, 0);
    const Tensor folded =
        Tensor::from_blob(storage.data_ptr(), {2, 2}, {1, 1}, storage.dtype(), storage.device());
    const Tensor two = numbers(2, 9);
    expect_refusal({"data", "overlap"}, [&] { world.all_reduce(folded); });
    expect_refusal({"out", "overlap"}, [&] { world.all_gather(two, folded); });
    expect_refusal({"out", "overlap"}, [&] { world.recv(folded, 0); });
    expect_refusal({"out", "overlap"}, [&] {
      world.all_gather(two, {storage.narrow(0, 0, 2), storage.narrow(0, 1, 2)});
    });
    EXPECT_TRUE(counts_from(storage, 0));

    // Columns interleave, but share no element.
    const Tensor matrix = storage.view({2, 2});
    world.all_gather(numbers(2, 5 + world.rank(), 2),
                     {matrix.narrow(1, 0, 1), matrix.narrow(1, 1, 1)});
    EXPECT_TRUE(counts_from(storage, 5));
  });
}

TEST_P(BadInput, OpsThatADTypeLacks) {
  launch(2, [](Communicator& world) {
    for (int type = 0; type <= static_cast<int>(DType::float8_e5m2); ++type) {
      for (int kind = 0; kind <= static_cast<int>(ReduceOp::bit_xor); ++kind) {
        const auto op = static_cast<ReduceOp>(kind);
        const Tensor data = Tensor::zeros({2}, static_cast<DType>(type), test_device());
        if (!can_reduce(data.dtype(), op)) {
          const ExpectedError expected{
              .code = ErrorCode::unsupported,
              .words = {std::string(to_string(data.dtype())), std::string(to_string(op))}};
          expect_error(expected, [&] { world.all_reduce(data, op); });
          expect_error(expected, [&] { world.reduce(data, 0, op); });
          expect_error(expected,
                       [&] { world.reduce_scatter(data, data.narrow(0, 0, 1).clone(), op); });
        }
      }
    }
    expect_refusal({"op", "99"},
                   [&] { world.all_reduce(numbers(1, 0), static_cast<ReduceOp>(99)); });
    Checker(world).check_each_verb({.count = 3});
  });
}

TEST_P(BadInput, ABatchWithOneBadTransferStartsNone) {
  launch(2, [](Communicator& world) {
    const int peer = 1 - world.rank();
    const Tensor unsent = numbers(3, 100);
    const Tensor unwritten = numbers(3, 200);
    expect_refusal({"to", "9"}, [&] {
      world.batch({Send{unsent, peer}, Recv{unwritten, peer}, Send{unsent, 9}});
    });
    const Tensor in = numbers(3, world.rank());
    const Tensor out = numbers(3, -9);
    world.batch({Send{in, peer}, Recv{out, peer}});
    EXPECT_TRUE(counts_from(out, peer));
    EXPECT_TRUE(counts_from(unwritten, 200));
  });
}

TEST_P(BadInput, ARefusedCollectiveUsesUpItsNumber) {
  launch(3, [](Communicator& world) {
    const Tensor data = numbers(4, 0);
    if (world.rank() == 1) {
      expect_refusal({"root"}, [&] { world.broadcast(data, 3); });
    }
    // Rank 1's next call looks like the others', but would be added to the wrong step's.
    expect_error({ErrorCode::mismatch}, [&] { world.all_reduce(data); });
  });
}

TEST_P(BadInput, ARefusedSendUsesUpNothing) {
  launch(2, [](Communicator& world) {
    if (world.rank() == 1) {
      expect_refusal({"to"}, [&] { world.send(numbers(1, 0), 2); });
    }
    Checker(world).check_each_verb({.count = 3});
  });
}

TEST_P(BadInput, ClosedAndMovedFromCommunicators) {
  launch(2, [](Communicator& world) {
    Communicator group = world.split(0);
    Communicator heir = std::move(group);
    expect_refusal({"moved"}, [&] { group.barrier(); });  // NOLINT(bugprone-use-after-move)
    heir.barrier();
    heir.close();
    heir.close();
    expect_refusal({"closed"}, [&] { heir.barrier(); });
    expect_refusal({"closed"}, [&] { heir.send(1, 0); });
  });
}

}  // namespace
}  // namespace hocket::test
