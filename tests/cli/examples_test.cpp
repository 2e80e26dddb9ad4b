#include "shell.hpp"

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

}  // namespace
}  // namespace hocket::test
