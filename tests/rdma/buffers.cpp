// Whose the memory is, and when.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <thread>

#include "rdma/rdma.hpp"
#include "support/checker.hpp"
#include "support/scratch_folder.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

using Words = std::span<std::int32_t>;

Words map_words(std::size_t count, int flags = MAP_PRIVATE | MAP_ANONYMOUS, int file = -1) {
  void* memory =
      mmap(nullptr, count * sizeof(std::int32_t), PROT_READ | PROT_WRITE, flags, file, 0);
  return {static_cast<std::int32_t*>(memory), count};
}

bool are_all(Words words, std::int32_t value) {
  return std::cmp_equal(std::ranges::count(words, value), words.size());
}

void wait_for_word(Words words, std::size_t index, std::int32_t value) {
  while (*static_cast<volatile std::int32_t*>(&words[index]) != value) {
    std::this_thread::yield();
  }
}

void expect_failure(Request& request) { EXPECT_THROW(request.wait(), Error); }

// The sender is stopped in the middle, with reads of its memory under way.
TEST_P(Rdma, NothingWritesToABufferThatAFailureHasGivenBack) {
  constexpr std::size_t count = 16 << 20;
  Shared<pid_t> sender;
  launch(2, [&](Communicator& world) {
    Communicator doomed = world.subgroup({0, 1});
    const Words words = map_words(count);
    if (world.rank() == 0) {
      std::ranges::fill(words, 1);
      sender->store(getpid());
      Request request = doomed.broadcast_async(words, 0);
      expect_failure(request);
    } else {
      Request request = doomed.broadcast_async(words, 0);
      wait_for_word(words, count / 16, 1);
      kill(sender->load(), SIGSTOP);
      std::this_thread::sleep_for(50ms);
      doomed.abort();
      expect_failure(request);
      std::ranges::fill(words, 2);
      kill(sender->load(), SIGCONT);
    }
    Checker(world).check({.count = 300'000});
    EXPECT_TRUE(are_all(words, world.rank() + 1));
  });
}

// The reader is stopped in the middle, and goes on once the memory is gone.
TEST_P(Rdma, NothingReadsFromABufferThatAFailureHasGivenBack) {
  constexpr std::size_t count = 16 << 20;
  Shared<pid_t> reader;
  const Words landed = map_words(count, MAP_SHARED | MAP_ANONYMOUS);
  launch(2, [&](Communicator& world) {
    Communicator doomed = world.subgroup({0, 1});
    const Words words = map_words(count);
    if (world.rank() == 0) {
      std::ranges::fill(words, 1);
      Request request = doomed.broadcast_async(words, 0);
      wait_for_word(landed, count / 16, 1);
      kill(reader->load(), SIGSTOP);
      std::this_thread::sleep_for(50ms);
      doomed.abort();
      expect_failure(request);
      std::ranges::fill(words, 2);
      kill(reader->load(), SIGCONT);
    } else {
      reader->store(getpid());
      Request request = doomed.broadcast_async(landed, 0);
      expect_failure(request);
    }
    Checker(world).check({.count = 300'000});
    EXPECT_EQ(std::ranges::count(landed, 2), 0);
  });
}

TEST_P(Rdma, OtherGroupsLoseNothingWhileGroupsFailInMidCall) {
  constexpr int ranks = 3;
  launch(ranks, [&](Communicator& world) {
    Communicator bystander = world.subgroup({0, 1, 2});
    std::atomic<bool> is_over = false;
    std::jthread goes_on([&] {
      Checker checker(bystander);
      for (int all_are_over = 0; all_are_over == 0;
           bystander.all_reduce(all_are_over, ReduceOp::min)) {
        checker.check_each_verb({.count = 100});
        checker.check_each_verb({.count = 300'000});
        all_are_over = is_over ? 1 : 0;
      }
    });
    std::minstd_rand random(world.rank() + 1);
    for (int round = 0; round < test_number("HOCKET_TEST_ROUNDS", 12); ++round) {
      Communicator doomed = world.subgroup({0, 1, 2});
      const Words words = map_words(4 << 20);
      try {
        doomed.barrier();
        while (true) {
          Request request = doomed.all_reduce_async(words);
          if (world.rank() == round % ranks) {
            std::this_thread::sleep_for(std::chrono::microseconds(random() % 10'000));
            doomed.abort();
          }
          request.wait();
        }
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::aborted) << error.what();
      }
      munmap(words.data(), words.size_bytes());
    }
    is_over = true;
  });
}

TEST_P(Rdma, NewMemoryAtAnOldAddressIsNotTakenForTheOld) {
  launch(2, [](Communicator& world) {
    const Words words = map_words(1 << 20);
    for (int round = 1; round <= 5; ++round) {
      ASSERT_NE(mmap(words.data(), words.size_bytes(), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
                MAP_FAILED);
      std::ranges::fill(words, round);
      world.all_reduce(words);
      EXPECT_TRUE(are_all(words, 2 * round));
    }
  });
}

TEST_P(Rdma, MappedFilesAndReadOnlyMemoryWork) {
  constexpr std::size_t count = 1 << 20;
  const ScratchFolder folder;
  launch(2, [&](Communicator& world) {
    const std::string path = folder.path() / std::to_string(world.rank());
    const int file = open(path.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
    ASSERT_EQ(ftruncate(file, 2 * count * sizeof(std::int32_t)), 0);
    const Words gathered = map_words(2 * count, MAP_SHARED, file);
    const Words own = map_words(count);
    std::ranges::fill(own, world.rank() + 1);
    ASSERT_EQ(mprotect(own.data(), own.size_bytes(), PROT_READ), 0);
    world.all_gather(std::span<const std::int32_t>(own), gathered);
    EXPECT_TRUE(are_all(gathered.first(count), 1));
    EXPECT_TRUE(are_all(gathered.last(count), 2));
    const int peer = 1 - world.rank();
    world.batch(
        {Send{std::span<const std::int32_t>(own), peer}, Recv{gathered.first(count), peer}});
    EXPECT_TRUE(are_all(gathered.first(count), peer + 1));
  });
}

}  // namespace
}  // namespace hocket::test
