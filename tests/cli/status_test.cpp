#include <unistd.h>

#include <nlohmann/json.hpp>

#include "shell.hpp"
#include "support/hosts.hpp"

namespace hocket::test {
namespace {

/// Runs `script` beside a job, once its status `shows` that. `$job` is the launcher's pid.
std::string beside(int ranks, const std::string& scene, const std::string& shows,
                   const std::string& script) {
  return output_of("hocket run --grace 0 -n " + std::to_string(ranks) + " scene " + scene +
                   R"( & job=$!
                   trap 'kill $job 2>/dev/null; wait' EXIT
                   shows() { hocket status $job 2>/dev/null | grep -Eq "$1"; }
                   await shows ')" +
                   shows + "'\n" + script);
}

TEST(Status, FoldsTheWaitersNamesTheLateRankAndLeavesTheJobAlone) {
  EXPECT_THAT(
      beside(5, "late", "ranks 0-3: waiting .*for rank 4$",
             "hocket status $(<pid-1); touch go; wait $job"),
      testing::MatchesRegex(
          "job of 5 processes on 1 host, among them pid [0-9]+ on .*\n"
          "group \"world\", 5 ranks\n"
          "  ranks 0-3: waiting [0-9.]+ s in #1 all_reduce.float32 x 4096, sum., for rank 4\n"
          "  rank 4: not waiting in this group\n"
          "  time spent waiting lately: .*\n"
          "  cause: rank 4 .* is late: it is alive, but is waiting in no call\n"
          "         its last calls: none\n"));
}

TEST(Status, FindsTheJobOfAStoppedRankAndSaysSoInJson) {
  const auto json = nlohmann::json::parse(
      beside(3, "late", "ranks 0.*1: waiting .*for rank 2$",
             "await test -e pid-2; kill -STOP $(<pid-2); hocket status --json $(<pid-2)"));
  ASSERT_EQ(json["jobs"].size(), 1) << json;
  const auto& group = json["jobs"][0]["groups"][0];
  EXPECT_EQ(group["name"], "world");
  EXPECT_EQ(group["members"].size(), 3);
  EXPECT_EQ(group["states"][0]["ranks"], (std::vector{0, 1}));
  EXPECT_EQ(group["states"][0]["waiting_for"], std::vector{2});
  EXPECT_EQ(group["states"][1]["state"], "silent");
  EXPECT_EQ(group["cause"]["kind"], "silent");
  EXPECT_EQ(group["cause"]["ranks"], std::vector{2});
}

TEST(Status, ShowsADeadlockEvenInAWorldOfOne) {
  EXPECT_THAT(beside(3, "deadlock", "deadlock", "hocket status $job"),
              ContainsRegex("cause: this is a deadlock.*(\n +rank [0-2] .* waits in recv.*){3}"));
  EXPECT_THAT(beside(1, "deadlock", "deadlock", "hocket status"),
              HasSubstr("job of 1 process on 1 host"));
}

TEST(Status, FollowsAWaitIntoAnotherGroup) {
  EXPECT_THAT(beside(3, "subgroup", "waits in #1 barrier", "hocket status $job"),
              ContainsRegex("cause: rank 2 .* is late.*rank 1 .* waits in #1 barrier.. of group "
                            "\"world/ranks 1, 2\".*group \"world/ranks 1, 2\", 2 ranks"));
}

TEST(Status, ReachesOtherHostsAndTellsABrokenLinkFromASilentHost) {
  if (!Hosts(1)) {
    return skip_without("network namespaces");
  }
  // Packets as long as a piece of the all_reduce are dropped, and then all are.
  EXPECT_THAT(
      output_of(R"sh(PATH=$PATH:/usr/sbin:/sbin unshare -n bash -ec '
      await() { for _ in {1..600}; do "$@" && return; sleep 0.1; done; return 1; }
      shows() { hocket status 2>/dev/null | grep -q "$1"; }
      unshare -n sleep 300 & far=$!
      trap "kill \$(jobs -p)" EXIT
      is_apart() { [[ $(readlink /proc/$far/ns/net) != $(readlink /proc/$$/ns/net) ]]; }
      await is_apart
      ip link add near up type veth peer name far netns $far
      ip link set lo up; ip address add 10.77.0.1/24 dev near
      nsenter -n -t $far sh -c "ip link set far up; ip address add 10.77.0.2/24 dev far"
      nft "add table ip t; add chain ip t in { type filter hook input priority 0; }
           add chain ip t out { type filter hook output priority 0; }
           add rule ip t in ip length > 1400 drop; add rule ip t out ip length > 1400 drop"
      export HOME=$PWD MASTER_ADDR=10.77.0.1 MASTER_PORT=29500 WORLD_SIZE=2
      touch go
      RANK=0 scene late &
      RANK=1 nsenter -n -t $far scene late &
      await shows "no data gets through"; hocket status
      nft add rule ip t in drop; hocket status')sh"),
      ContainsRegex("on 2 hosts.*ranks? 0.*cause: these made the same call, but no data gets "
                    "through.*cause: rank 1 .* is not responding"));
}

TEST(Status, AnswersOnlyItsOwnUser) {
  if (geteuid() != 0) {
    return skip_without("root");
  }
  EXPECT_EQ(beside(2, "late", "waiting", R"py(python3 -c '
import hashlib, hmac, os, socket, sys
name = next(word for word in open("/proc/net/unix").read().split()
            if word.startswith(f"@hocket-status-{sys.argv[1]}-"))
def ask():
    with socket.socket(socket.AF_UNIX) as door:
        door.connect("\0" + name[1:])
        stream = door.makefile("rb")
        door.send(b"hocket\r\n" + bytes(24))
        version = stream.read(32)[8:12]
    with socket.socket(socket.AF_UNIX) as door:
        door.connect("\0" + name[1:])
        stream, own = door.makefile("rb"), b"hocket\r\n" + version + bytes(20)
        door.send(own)
        said = b"\0" + own + stream.read(32)
        door.send(hmac.digest(bytes(32), said, hashlib.sha256) + bytes(4))
        assert any(stream.read(32))
        try: return "answered" if stream.read(4) else "refused"
        except ConnectionError: return "refused"
print(ask())
os.seteuid(65534)
print(ask())' $(<pid-0))py"),
            "answered\nrefused\n");
}

TEST(Status, SaysWhenThereIsNoSuchJob) {
  for (const auto& [pid, words] : {std::pair("$$", "is neither a rank nor the launcher"),
                                   std::pair("99999999", "there is no process with pid")}) {
    const Outcome outcome = shell(std::string("hocket status ") + pid + "; exit $?");
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(words));
  }
  EXPECT_EQ(shell("hocket status rank0").status, 2);
}

}  // namespace
}  // namespace hocket::test
