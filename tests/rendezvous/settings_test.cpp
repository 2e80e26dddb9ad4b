#include <cstdlib>

#include "fixtures.hpp"

namespace hocket::test {
namespace {

/// Runs `body` in a process that has no launcher's variables but these.
void with_variables(Environment environment, const std::function<void()>& body) {
  environment.insert({{"RANK", ""}, {"WORLD_SIZE", ""}, {"MASTER_ADDR", ""}, {"MASTER_PORT", ""}});
  run_processes({.environment = environment}, [&](int) { body(); });
}

Environment operator+(Environment first, const Environment& second) {
  first.insert(second.begin(), second.end());
  return first;
}

const Environment by_hand{
    {"RANK", "1"}, {"WORLD_SIZE", "4"}, {"MASTER_ADDR", "localhost"}, {"MASTER_PORT", "29500"}};
const Environment in_step{{"SLURM_JOB_ID", "7"},
                          {"SLURM_STEP_ID", "0"},
                          {"SLURM_PROCID", "2"},
                          {"SLURM_STEP_NUM_TASKS", "8"},
                          {"SLURM_STEP_NODELIST", "node[01-04,09],login"}};

TEST(Settings, AreForgivenWhereClear) {
  with_variables(
      {{"HOCKET_CHANNEL", " TCP"}, {"HOCKET_TRACE", " /a b "}, {"HOCKET_TIMEOUT", ""}}, [] {
        const detail::Settings settings = detail::resolve_settings({});
        EXPECT_EQ(settings.channel, detail::ChannelKind::tcp);
        EXPECT_EQ(settings.trace_folder, "/a b");
        EXPECT_EQ(settings.timeout, 10min);
        EXPECT_EQ(detail::resolve_settings({.channel = "Shm"}).channel, detail::ChannelKind::shm);
        for (const auto& [text, time] : {std::pair<const char*, detail::Duration>{"30", 30s},
                                         {"1.5", 1500ms},
                                         {"500ms", 500ms},
                                         {" 10 M ", 10min},
                                         {"2 hours", 2h},
                                         {"5 Secs", 5s},
                                         {"1e30", detail::longest_wait}}) {
          setenv("HOCKET_TIMEOUT", text, 1);
          EXPECT_EQ(detail::resolve_settings({}).timeout, time) << text;
        }
        EXPECT_EQ(detail::resolve_settings({.timeout = 3s}).timeout, 3s);
        EXPECT_EQ(detail::resolve_settings({}).host_timeout, 60s);
        setenv("HOCKET_HOST_TIMEOUT", " 2 Min ", 1);
        EXPECT_EQ(detail::resolve_settings({}).host_timeout, 2min);
        EXPECT_EQ(detail::resolve_settings({.host_timeout = 3s}).host_timeout, 3s);
      });
}

TEST(Settings, BadVariablesAreNamedWithTheirValueAndTheChoices) {
  struct Case {
    const char* name;
    const char* value;
    const char* expected;
  };
  with_variables(by_hand, [] {
    for (const auto& [name, value, expected] : std::initializer_list<Case>{
             {"HOCKET_CHANNEL", "tpc", "auto, shm, tcp, rdma, gloo or nccl"},
             {"HOCKET_TIMEOUT", "0", "positive"},
             {"HOCKET_HOST_TIMEOUT", "soon", "positive"},
             {"HOCKET_TIMEOUT", "nan", "positive"},
             {"HOCKET_TIMEOUT", "5 parsecs", "500ms"},
             {"HOCKET_THREADS", "0", "from 1 to 1024"},
             {"HOCKET_THREADS", "many", "from 1 to 1024"},
             {"RANK", "abc", "from 0 to 3"},
             {"RANK", "4", "from 0 to 3"},
             {"RANK", "", "not set"},
             {"WORLD_SIZE", "0", "from 1 to"},
             {"WORLD_SIZE", "", "not set"},
             {"MASTER_PORT", "65536", "from 1 to 65535"},
             {"MASTER_ADDR", "localhost:80", "without a port"},
             {"MASTER_ADDR", "", "not set"},
             {"HOCKET_PORT_RANGE", "30100-30000", "ascending"},
             {"HOCKET_PORT_RANGE", "30000-", "30000-30100"},
             {"HOCKET_INTERFACE", "no-such-thing", " lo,"},
             {"HOCKET_INTERFACE", "lo, nowhere", "in place of \"nowhere\""},
             {"HOCKET_INTERFACE", ",", "from 1 to 8"},
             {"HOCKET_INTERFACE", "lo,lo,lo,lo,lo,lo,lo,lo,lo", "from 1 to 8"},
             {"HOCKET_ENCRYPT", "perhaps", "1 or 0"},
             {"HOCKET_INIT_METHOD", "udp://localhost:1", "env://, tcp://HOST:PORT or file://"},
             {"HOCKET_INIT_METHOD", "file://relative", "ABSOLUTE"},
             {"HOCKET_INIT_METHOD", "tcp://localhost", "PORT"},
             {"HOCKET_INIT_METHOD", "tcp://::1:29500", "brackets"},
             {"HOCKET_INIT_METHOD", "env://?name=a", "job="}}) {
      const char* old = std::getenv(name);
      const std::string before = old == nullptr ? "" : old;
      setenv(name, value, 1);
      expect_failure([] { detail::describe_meeting(); }, ErrorCode::invalid_argument, {},
                     {name, value, expected});
      setenv(name, before.c_str(), 1);
    }
  });
}

TEST(Settings, BadOptionsAreNamed) {
  with_variables({}, [] {
    const auto expect_refusal = [](const Options& options, std::string_view phrase) {
      expect_failure([&] { detail::describe_meeting(options); }, ErrorCode::invalid_argument, {},
                     {phrase});
    };
    expect_refusal({.channel = "mpi"}, "Options::channel is \"mpi\"");
    expect_refusal({.timeout = -1s}, "Options::timeout");
    expect_refusal({.threads = -2}, "Options::threads is \"-2\"");
    expect_refusal({.rank = 2, .world_size = 2}, "Options::rank is \"2\"");
    expect_refusal({.init_method = "file:///a"}, "WORLD_SIZE is not set");
    expect_refusal({.init_method = "file:///a?job=../b"}, "job in Options::init_method");
    expect_refusal({.store = Store{}}, "lacks set or get");
    expect_refusal({.init_method = "env://", .all_gather = [](auto...) {}}, "more than one");
  });
}

TEST(Launchers, TheInnermostWins) {
  const Environment open_mpi{{"OMPI_COMM_WORLD_RANK", "3"}, {"OMPI_COMM_WORLD_SIZE", "6"}};
  const Environment mpich{
      {"PMI_FD", "9"}, {"PMI_RANK", "0"}, {"PMI_SIZE", "2"}, {"MPI_LOCALNRANKS", "2"}};
  const Environment agent{{"TORCHELASTIC_RUN_ID", "none"},
                          {"TORCHELASTIC_USE_AGENT_STORE", "True"}};
  for (const auto& [environment, line] : std::initializer_list<std::pair<Environment, std::string>>{
           {{}, "no launcher, a world of one"},
           {{{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}}, "no launcher, a world of one"},
           {Environment{{"SLURM_STEP_ID", "4294967290"}} + in_step, "no launcher, a world of one"},
           {in_step, "srun, rank 2 of 8, meeting at node01:2"},
           {in_step + Environment{{"PMIX_RANK", "2"}}, "srun, rank 2 of 8, meeting through PMIx"},
           {in_step + Environment{{"RANK", "2"}, {"WORLD_SIZE", "8"}},
            "RANK and WORLD_SIZE, rank 2 of 8, meeting at node01:2"},
           {in_step + mpich, "MPICH, rank 0 of 2, meeting through PMI-1"},
           {in_step + mpich + open_mpi, "Open MPI, rank 3 of 6, meeting through PMIx"},
           {open_mpi + by_hand, "RANK and WORLD_SIZE, rank 1 of 4, meeting at localhost:29500"},
           {in_step + by_hand + agent,
            "torchrun, rank 1 of 4, meeting through the agent's store at localhost:29500"},
           {open_mpi + Environment{{"HOCKET_INIT_METHOD", " TCP://[::1]:29500 "}},
            "Open MPI, rank 3 of 6, meeting at [::1]:29500"},
           {{{"HOCKET_INIT_METHOD", "file:///a/B?job=c&world_size=5"}},
            "no launcher, one of 5, meeting through the file /a/B.c"}}) {
    with_variables(environment, [&expected = line] {
      EXPECT_EQ(detail::describe_meeting().launcher.substr(0, expected.size()), expected);
    });
  }
}

TEST(Launchers, NoneEndsInWorldsOfOneInSilence) {
  const Environment alone{{"RANK", "0"}, {"WORLD_SIZE", "1"}};
  const Environment open_mpi{{"OMPI_COMM_WORLD_RANK", "3"}, {"OMPI_COMM_WORLD_SIZE", "6"}};
  const Environment mpich{{"PMI_FD", "9"}, {"PMI_RANK", "0"}, {"PMI_SIZE", "2"}};
  for (const auto& [environment, source] :
       std::initializer_list<std::pair<Environment, std::string>>{
           {alone + open_mpi, "OMPI_COMM_WORLD_SIZE is 6"},
           {alone + mpich, "PMI_SIZE is 2"},
           {alone + in_step, "SLURM_STEP_NUM_TASKS is 8"},
           {{{"WORLD_SIZE", "1"}, {"PMI_RANK", "1"}, {"PMI_SIZE", "4"}}, "PMI_SIZE is 4"},
           {{{"PMI_PORT", "node:1234"}, {"PMI_ID", "0"}}, "PMI_PORT is set"},
           {alone + Environment{{"PMIX_RANK", "1"}}, "PMIX_RANK is set"},
           {{{"PALS_RANKID", "0"}}, "PALS_RANKID is set"}}) {
    with_variables(environment, [&phrase = source] {
      expect_failure([] { detail::describe_meeting(); }, ErrorCode::invalid_argument, {},
                     {phrase, "WORLD_SIZE", "world_size=1"});
      EXPECT_TRUE(
          detail::describe_meeting({.rank = 0, .world_size = 1}).launcher.ends_with("of one"));
      setenv("HOCKET_INIT_METHOD", "env://?rank=0&world_size=1", 1);
      EXPECT_TRUE(detail::describe_meeting().launcher.ends_with("of one"));
    });
  }
  for (const Environment& meant :
       {alone + open_mpi + Environment{{"ROLE_WORLD_SIZE", "1"}},
        alone + Environment{{"OMPI_COMM_WORLD_SIZE", "1"}, {"PMIX_RANK", "0"}} + open_mpi,
        Environment{{"PMI_SIZE", "1"}} + mpich + in_step}) {
    with_variables(meant,
                   [] { EXPECT_TRUE(detail::describe_meeting().launcher.ends_with("of one")); });
  }
}

TEST(Launchers, RankZeroSaysWhenItListensOnlyOnLoopback) {
  run_processes({.environment = {{"WORLD_SIZE", "2"}, {"MASTER_ADDR", "localhost"}}}, [](int) {
    expect_failure([] { join({.timeout = 200ms}); }, ErrorCode::timeout, {1},
                   {"only on loopback", "MASTER_ADDR"});
  });
}

}  // namespace
}  // namespace hocket::test
