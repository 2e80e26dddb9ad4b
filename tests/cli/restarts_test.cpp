#include "shell.hpp"

namespace hocket::test {
namespace {

/// `replace RANK` kills that rank and waits for the next process with its number to be in the job.
Outcome with_job(const std::string& command, const std::string& script) {
  return shell(R"(replace() { pid=$(<pid-$1); rm pid-$1; kill -${2:-9} $pid; await test -e pid-$1; }
                  hocket run -n 3 )" +
               command + R"( 2>errors & job=$!
                  for rank in 0 1 2; do await test -e pid-$rank; done
                  )" +
               script + "\n wait $job; status=$?; cat errors >&2; exit $status");
}

TEST(Restarts, EveryFirstRankIsReplacedInTurnBehindAWrapper) {
  const Outcome outcome = with_job("--restarts 4 bash -c 'scene healing; exit $?'",
                                   "for rank in 0 1 2 0; do replace $rank; done; touch go");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "a world of 3\na world of 3\na world of 3\n");
  EXPECT_THAT(outcome.err,
              ContainsRegex("exited with status 137\n.*replacement of rank 0 \\(4 of 4"));
}

TEST(Restarts, ARankThatIsLeftOutIsEndedWithItsChildrenAndReplaced) {
  const Outcome outcome = with_job(
      "--restarts 1 bash -c 'sleep 300 & echo $! >child-$RANK; HOCKET_TEST_PATIENCE=1 exec scene "
      "healing'",
      "child=$(<child-1); replace 1 STOP; await is_gone $child; is_gone $(<child-0) && echo wrong; "
      "touch go");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "a world of 3\na world of 3\na world of 3\n");
  EXPECT_THAT(outcome.err, HasSubstr("killing rank 1, which fell silent and was left out"));
}

TEST(Restarts, TheJobFailsOnceNoneAreLeftAndNamesEveryFailure) {
  const Outcome outcome =
      with_job("--restarts 1 --grace 0 scene healing", "replace 1; kill -TERM $(<pid-2)");
  EXPECT_EQ(outcome.status, 137);
  EXPECT_THAT(
      outcome.err,
      ContainsRegex("rank 2 [^\n]*signal 15[^\n]*no restarts are left.*first failure: rank 1"));
}

TEST(Restarts, AFailureStandsIfTheSurvivorsEndWithoutRegrouping) {
  const Outcome outcome = with_job("--restarts 1 scene invites",
                                   "kill -9 $(<pid-1); await grep -q replacement errors; touch go");
  EXPECT_EQ(outcome.status, 137);
  EXPECT_THAT(outcome.err, HasSubstr("first failure: rank 1")) << outcome.err;
  EXPECT_THAT(outcome.err, Not(HasSubstr("has joined")));
}

TEST(Restarts, AProgramThatDoesNotHealStartsAgainAsAWhole) {
  const Outcome outcome = with_job(
      "--restarts 2 --grace 1 bash -c 'echo $TORCHELASTIC_RESTART_COUNT of "
      "$TORCHELASTIC_MAX_RESTARTS; exec scene late'",
      "replace 2; touch go");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "0 of 2\n0 of 2\n0 of 2\n1 of 2\n1 of 2\n1 of 2\n");
}

TEST(Restarts, AJobWhoseSurvivorsAreAllStoppedStartsAgain) {
  const Outcome outcome = with_job("--restarts 2 --grace 1 scene healing", R"(
      replace 1; first=($(<pid-0) $(<pid-1) $(<pid-2)); rm pid-?; kill -STOP ${first[@]}
      for rank in 0 1 2; do await test -e pid-$rank; done; touch go)");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("starting the whole job again (2 of 2)"));
}

TEST(Restarts, EndTheSurvivorsOfAProgramThatKnowsNothingOfHocket) {
  const Outcome outcome = shell(R"(hocket run -n 2 --restarts 2 --grace 0 bash -c '
      ((RANK == 0)) && exec sleep 300; exit $((TORCHELASTIC_RESTART_COUNT + 5))')");
  EXPECT_EQ(outcome.status, 5);
  EXPECT_THAT(outcome.err, ContainsRegex("again \\(1 of 2.*status 6.*again \\(2 of 2.*status "
                                         "7.*first failure: rank 1[^\n]*status 5\n$"));
}

TEST(Restarts, AJobStartedInsideAReplacementIsItsOwn) {
  const Outcome outcome = with_job(R"(--restarts 1 bash -c '
      [[ ! $HOCKET_INIT_METHOD ]] || hocket run -n 2 bash -c "[[ \$HOCKET_SECRET != $HOCKET_SECRET && ! \$TORCHELASTIC_RUN_ID ]] && hocket doctor" >inner
      exec scene healing')",
                                   "replace 1; cat inner >&2; touch go");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, ContainsRegex("^launcher: [^\n]*rank 0 of 2"));
}

TEST(Restarts, AnInvitationFromHocketRunServesAProcessStartedByHand) {
  const Outcome outcome = with_job("scene healing", R"(
      HOCKET_INIT_METHOD=$(<invitation) RANK=new scene healing &
      await test -e pid-new; touch go; wait $!)");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "a world of 4\na world of 4\na world of 4\na world of 4\n");
}

}  // namespace
}  // namespace hocket::test
