#include "cli/cores.hpp"
#include "shell.hpp"

namespace hocket::test {
namespace {

TEST(Run, SetsTheVariablesThatTorchrunSets) {
  EXPECT_EQ(output_of(R"(TORCHELASTIC_USE_AGENT_STORE=True RANK=7 hocket run -n 2 sh -c \
      'echo $RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $GROUP_RANK $MASTER_ADDR \
       ${TORCHELASTIC_USE_AGENT_STORE-unset}' | sort)"),
            "0 0 2 2 0 127.0.0.1 unset\n1 1 2 2 0 127.0.0.1 unset\n");
}

TEST(Run, MakesOneSecretPerJobUnlessTheUserHasOne) {
  EXPECT_EQ(output_of(R"(for job in 1 2; do hocket run -n 3 printenv HOCKET_SECRET; done |
      grep -E '^hocket-run-[0-9a-f]{64}$' | uniq -c | awk '{ print $1 }')"),
            "3\n3\n");
  EXPECT_EQ(output_of("HOCKET_SECRET=mine hocket run -n 1 printenv HOCKET_SECRET"), "mine\n");
}

TEST(Run, HoldsThePortUntilRankZeroListens) {
  EXPECT_EQ(output_of(R"py(hocket run -n 1 python3 -c '
import os, socket
address = ("127.0.0.1", int(os.environ["MASTER_PORT"]))
try: socket.socket().bind(address)
except OSError: print("held")
socket.create_server(address)
print("listening")')py"),
            "held\nlistening\n");
}

TEST(Run, TakesEverySpellingOfTheCountAndLeavesTheProgramsArgumentsAlone) {
  for (const std::string count :
       {"-n 1", "-n1", "-np 1", "--nproc-per-node=1", "--nproc_per_node 1 --"}) {
    EXPECT_EQ(output_of("hocket run " + count + " printf '<%s>' -np 3 --help -- '' '[a,b]' bench"),
              "<-np><3><--help><--><><[a,b]><bench>");
  }
}

TEST(Run, RefusesBadArguments) {
  for (const auto& [arguments, message] : std::map<std::string, std::string>{
           {"-n 0 true", "got \"0\", expected a whole number from 1"},
           {"-n four true", "got \"four\""},
           {"true", "is required"},
           {"-n 2", "A program to run is required"},
           {"-n 2 --tags true", "--tags"}}) {
    const Outcome outcome = shell("hocket run " + arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST(Run, SaysOnceThatTheProgramCannotStart) {
  const Outcome missing = shell("touch train; chmod +x train; hocket run -n 4 train");
  EXPECT_EQ(missing.status, 127);
  EXPECT_EQ(
      missing.err,
      "hocket run: cannot start \"train\": No such file or directory; did you mean ./train?\n");
  EXPECT_EQ(shell("touch train; hocket run -n 4 ./train").status, 126);
}

TEST(Run, KeepsLinesWholeAndOnTheirStreams) {
  const Outcome outcome = shell(R"(hocket run -n 2 --tag-output bash -c '
      printf "start$RANK "; touch $RANK; await test -e 0 -a -e 1
      echo end; printf "no newline" >&2' | sort)");
  EXPECT_EQ(outcome.out, "[0] start0 end\n[1] start1 end\n");
  EXPECT_THAT(outcome.err, testing::AnyOf("[0] no newline\n[1] no newline\n",
                                          "[1] no newline\n[0] no newline\n"));
}

TEST(Run, LosesNothingOfLongLinesToASlowReader) {
  EXPECT_EQ(output_of(R"(hocket run -n 4 sh -c '
      for line in 1 2 3; do head -c 300000 /dev/zero | tr "\0" $RANK; echo; done >&$((RANK % 2 + 1))
      ' 2>&1 | { sleep 0.2; cat; } | sort | uniq -c | awk '{ print $1, length($2) }')"),
            "3 300000\n3 300000\n3 300000\n3 300000\n");
}

TEST(Run, GivesItsInputToRankZeroOnly) {
  EXPECT_EQ(output_of("echo hello | hocket run -n 3 --tag-output cat"), "[0] hello\n");
}

TEST(Run, NamesTheFirstFailureAndLetsSurvivorsSpeak) {
  const Outcome outcome = shell(R"(hocket run -n 3 --grace 200 bash -c '
      if ((RANK == 2)); then echo $$ >pid; exit 7; fi
      await test -s pid; await test ! -e /proc/$(<pid); echo survivor >&2; exit 1')");
  EXPECT_EQ(outcome.status, 7);
  EXPECT_THAT(outcome.err, ContainsRegex("^survivor\nsurvivor\nhocket run: first failure: rank 2 "
                                         ".pid [0-9]+. exited with status 7\n$"));
}

TEST(Run, EndsSurvivorsThatIgnoreTheRequest) {
  const Outcome outcome = shell(R"(hocket run -n 2 --grace 0 bash -c '
      if ((RANK == 1)); then await test -e deaf; kill -KILL $$; fi
      trap "" TERM; touch deaf; sleep 1000')");
  EXPECT_EQ(outcome.status, 137);
  EXPECT_THAT(outcome.err, ContainsRegex("killing rank 0\n.*rank 1 .* killed by signal 9"));
}

TEST(Run, KeepGoingLeavesSurvivorsRunning) {
  const Outcome outcome = shell(R"(hocket run -n 2 --grace 0 --keep-going bash -c '
      ((RANK == 1)) || exit 3
      await grep -q "go on" .err; sleep 0.1; echo finished')");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_EQ(outcome.out, "finished\n");
}

TEST(Run, NamesALaterCrashToo) {
  for (const std::string options : {"--keep-going", "--grace 100"}) {
    const Outcome outcome = shell("hocket run -n 2 " + options + R"( bash -c '
        ulimit -c 0
        if ((RANK == 0)); then echo $$ >pid; kill -KILL $$; fi
        await test -s pid; await test ! -e /proc/$(<pid); kill -SEGV $$'; rm pid)");
    EXPECT_THAT(outcome.err,
                ContainsRegex("rank 1 .* killed by signal 11.*\n.*first failure: rank 0"));
  }
}

TEST(Run, SaysWhenItsOutputMeetsTheFileSizeLimit) {
  const Outcome outcome = shell("ulimit -f 8; hocket run -n 1 seq 100000 >out");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, ContainsRegex("cannot write the ranks' output: .*ulimit -f"));
}

TEST(Run, ForwardsSignalsAndThenDiesOfThem) {
  for (const auto& [signal, status] : {std::pair{"INT", 130}, {"TERM", 143}, {"HUP", 129}}) {
    const Outcome outcome = shell(std::string("export SIGNAL=") + signal + R"(
        env --default-signal hocket run -n 2 --grace 200 bash -c '
          trap "echo caught; exit" $SIGNAL; touch $RANK; await false' &
        await test -e 0 -a -e 1; kill -$SIGNAL $!; wait $!)");
    EXPECT_EQ(outcome.status, status);
    EXPECT_EQ(outcome.out, "caught\ncaught\n");
  }
}

TEST(Run, WorksAtATerminal) {
  EXPECT_EQ(output_of(R"py(python3 -c '
import os, pty
pid, terminal = pty.fork()
if pid == 0:
    script = "test -t 1 && read word && echo got $word && sleep 1000"
    os.execvp("env", ["env", "--default-signal", "hocket", "run", "-n", "1", "sh", "-c", script])
os.write(terminal, b"it\n")
seen = b""
while b"got it\r\n" not in seen:
    seen += os.read(terminal, 100)
os.write(terminal, b"\x03")
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))')py"),
            "-2\n");
}

TEST(Run, LeavesNoOrphan) {
  EXPECT_EQ(output_of(R"(hocket run -n 2 sh -c 'sleep 1000 & echo $! >$RANK'
      await is_gone $(<0); await is_gone $(<1); echo gone)"),
            "gone\n");
}

TEST(Run, LeavesNoOrphanWhenItIsKilled) {
  EXPECT_EQ(output_of(R"(hocket run -n 2 sh -c 'sleep 1000 & echo $$ $! >$RANK; wait' &
      await test -s 0 -a -s 1; kill -KILL $!
      for pid in $(cat 0 1); do await is_gone $pid; done; echo gone)"),
            "gone\n");
}

TEST(Run, EndsWhenItsOutputHasNowhereToGo) {
  EXPECT_EQ(shell("hocket run -n 2 yes | head -1").out, "y\n");
  const Outcome full = shell("hocket run -n 2 echo lost >/dev/full");
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, HasSubstr("cannot write the ranks' output: No space left"));
}

TEST(Run, AnswersSignalsWhileItsReaderIsStalled) {
  EXPECT_EQ(shell(R"(mkfifo stalled; exec 3<>stalled
      hocket run -n 1 --grace 0 sh -c 'touch started; yes' >stalled &
      await test -e started; sleep 0.1; kill $!; wait $!)")
                .status,
            143);
}

TEST(Run, Starts256RanksUnderALowFileLimit) {
  EXPECT_EQ(output_of("ulimit -Sn 128; hocket run -n 256 printenv RANK | sort -n"),
            output_of("seq 0 255"));
}

TEST(Run, BindsRanksOnlyWhenTheirSharesAreEqual) {
  const std::string cpus = output_of("env -u OMP_NUM_THREADS nproc");
  const std::string report = " grep Cpus_allowed_list /proc/self/status | sort -u";
  const std::string unbound = output_of(report);
  EXPECT_EQ(output_of("hocket run -n " + std::to_string(std::stoi(cpus)) + report + " | wc -l"),
            cpus);
  EXPECT_EQ(output_of("hocket run -n " + std::to_string(std::stoi(cpus) + 1) + report), unbound);
  EXPECT_EQ(output_of("hocket run --no-bind -n 2" + report), unbound);
}

TEST(Run, SharesOutWholeCoresBeforeHardwareThreads) {
  using Shares = std::vector<cli::Cpus>;
  const Shares cores{{0, 3}, {1, 4}, {2, 5}};
  EXPECT_EQ(cli::share_out(cores, 3), cores);
  EXPECT_EQ(cli::share_out(cores, 2), (Shares{{0, 3, 1, 4}, {2, 5}}));
  EXPECT_EQ(cli::share_out(cores, 6), (Shares{{0}, {3}, {1}, {4}, {2}, {5}}));
  EXPECT_EQ(cli::share_out(cores, 7), Shares{});
  EXPECT_EQ(cli::share_out({{0}, {1}}, 4), (Shares{{0}, {0}, {1}, {1}}));
}

TEST(Run, PassesOutputOnByteForByte) {
  EXPECT_EQ(output_of(R"(head -c 6000000 /dev/urandom >bytes; printf "no end" >>bytes
                         hocket run -n 1 cat bytes | cmp - bytes && echo same)"),
            "same\n");
}

TEST(Run, ShowsAPromptAndKeepsTagsRightAroundIt) {
  EXPECT_EQ(output_of(R"(hocket run -n 2 --tag-output bash -c '
      if ((RANK == 0)); then printf "sure? "; await grep -q other out; echo yes
      else await grep -q sure out; echo other; fi' >out; cat out)"),
            "[0] sure? \n[1] other\n[0] yes\n");
}

TEST(Run, LetsAFilterFinishButNoOtherLeftover) {
  EXPECT_EQ(output_of(R"(hocket run -n 2 --grace 100 bash -c '
      exec > >(text=$(cat); sleep 0.5; echo $text >log-$RANK)
      sleep 300 & echo said by $RANK'; cat log-*)"),
            "said by 0\nsaid by 1\n");
}

TEST(Run, GivesNoticesToRanksAndNotToTheirChildren) {
  EXPECT_EQ(output_of(R"(hocket run -n 1 bash -c '
      trap "touch noticed" USR1; sleep 300 & touch ready
      for _ in {1..3000}; do [[ -e noticed ]] && break; sleep 0.01; done; is_gone $! || ls noticed' & job=$!
      await test -e ready; kill -USR1 $job; wait $job)"),
            "noticed\n");
}

TEST(Run, ARankThatEndsBeforeInitFailsTheOthers) {
  for (const std::string options : {"", "--keep-going"}) {
    const Outcome outcome = shell("hocket run -n 3 --grace 100 " + options +
                                  " bash -c '((RANK == 1)) || exec scene late'");
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, ContainsRegex("rank 1 [^\n]* exited with status 0 before init"));
  }
}

TEST(Run, AndStatusNameAStraggler) {
  const Outcome outcome = shell(R"(hocket run -n 3 --summary scene straggler & job=$!
      names() { hocket status $job >seen 2>&1 && grep -q "cause: rank 2 .* often late" seen; }
      await names; grep lately seen; sleep 1; touch go; wait $job)");
  EXPECT_THAT(outcome.out, ContainsRegex("waiting lately: .*% on rank 2\n"));
  EXPECT_THAT(outcome.err, ContainsRegex("time spent waiting: .*the others waited for rank 2\n"));
}

}  // namespace
}  // namespace hocket::test
