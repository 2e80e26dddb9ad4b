#include <algorithm>
#include <random>
#include <sstream>

#include "cli/shell.hpp"

namespace hocket::test {
namespace {

double accuracy_in(const std::string& output) {
  EXPECT_THAT(output, ContainsRegex("\ntest accuracy [0-9.]+%\n$"));
  return std::stod(output.substr(output.rfind(' ')));
}

TEST(Examples, HelloRunsAloneAndInAJob) {
  EXPECT_EQ(output_of("hocket_hello"), "rank 0 of 1: 0\n");
  EXPECT_EQ(output_of("hocket run -n 2 hocket_hello | sort"),
            "rank 0 of 2: 0.5\nrank 1 of 2: 0.5\n");
}

TEST(Examples, SampleSortGivesEachRankItsRunOfTheSortedWhole) {
  for (const int ranks : {1, 3, 4}) {
    std::vector<int> energies;
    for (int rank = 0; rank < ranks; ++rank) {
      std::generate_n(std::back_inserter(energies), 100'000,
                      [random = std::mt19937(rank)]() mutable { return random() % 1'000'000; });
    }
    std::ranges::sort(energies);
    std::istringstream lines(output_of("hocket run -n " + std::to_string(ranks) +
                                       " hocket_sample_sort | sort | tr -c 0-9 ' '"));
    std::size_t next = 0;
    for (std::size_t rank = 0, first = 0, last = 0, low = 0, high = 0;
         lines >> rank >> first >> last >> low >> high; next = last + 1) {
      EXPECT_EQ(first, next);
      EXPECT_EQ(low, energies.at(first));
      EXPECT_EQ(high, energies.at(last));
      EXPECT_LT(last - first, 150'000);
    }
    EXPECT_EQ(next, energies.size());
  }
}

TEST(Examples, TrainingLearnsTheSameWeightsOverSharedMemoryAndTcp) {
#ifdef FAST_ENOUGH_TO_TRAIN
  const std::string command = " hocket run -n 4 hocket_train";
  const double least_accuracy = 85;
#else
  const std::string command = " hocket run -n 4 hocket_train --quick --epochs 1";
  const double least_accuracy = 50;
#endif
  const std::string output = output_of("HOCKET_CHANNEL=shm" + command);
  EXPECT_THAT(output, ContainsRegex("weights digest [0-9a-f]{16}, the same on all 4 ranks"));
  EXPECT_GE(accuracy_in(output), least_accuracy);
  EXPECT_EQ(output_of("HOCKET_CHANNEL=tcp" + command), output);
}

TEST(Examples, TrainingExplainsMissingOrBrokenData) {
  const Outcome missing = shell("hocket run -n 2 hocket_train --data nowhere");
  EXPECT_EQ(missing.status, 1);
  EXPECT_THAT(missing.err, HasSubstr("cannot open nowhere/train-images-idx3-ubyte.gz"));
  EXPECT_THAT(shell("echo junk >train-images-idx3-ubyte.gz; hocket_train --data .").err,
              HasSubstr("is not a Fashion-MNIST file"));
}

TEST(Examples, PlainTrainingStopsAndNamesAKilledRank) {
  const Outcome outcome = shell("hocket run -n 3 hocket_train --quick --epochs 1 --kill 2");
  EXPECT_EQ(outcome.status, 137);
  EXPECT_THAT(outcome.err, ContainsRegex("^hocket: .*rank 2.*first failure: rank 2 "));
}

TEST(Examples, TrainingSurvivesTheLossOfRankZero) {
  const Outcome outcome =
      shell("hocket run -n 4 --keep-going hocket_survive --quick --epochs 1 --kill 0");
  EXPECT_EQ(outcome.status, 137);
  EXPECT_THAT(outcome.out, HasSubstr("the same on all 3 ranks")) << outcome.err;
  EXPECT_GE(accuracy_in(outcome.out), 50);
}

TEST(Examples, TrainingGetsBackToFullSizeAfterLosingRankZero) {
  const Outcome outcome =
      shell("hocket run -n 4 --restarts 1 hocket_survive --quick --epochs 6 --kill 0");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, ContainsRegex("world of 4: [^\n]*\n[^\n]*the same on all 4 ranks"));
  EXPECT_THAT(outcome.err, HasSubstr("the replacement of rank 0 has joined"));
  EXPECT_GE(accuracy_in(outcome.out), 70);
}

}  // namespace
}  // namespace hocket::test
