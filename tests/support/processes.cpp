#include "support/processes.hpp"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>
#include <vector>

#include "support/scratch_folder.hpp"

namespace hocket::test {

namespace {

/// Counts failures in memory that the parent shares, so that they outlive a killed rank.
class FailureCounter : public testing::EmptyTestEventListener {
 public:
  FailureCounter(int rank, std::atomic<int>& failures) : rank_(rank), failures_(failures) {}

  void OnTestPartResult(const testing::TestPartResult& result) override {
    constexpr int most_printed = 10;
    if (result.failed() && failures_++ < most_printed) {
      std::fprintf(stderr, "[rank %d] %s:%d: %s\n", rank_,
                   result.file_name() != nullptr ? result.file_name() : "?", result.line_number(),
                   result.message());
    }
  }

 private:
  int rank_;
  std::atomic<int>& failures_;
};

void remove_inherited_variables() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    for (const char* prefix :
         {"HOCKET_", "OMPI_", "PMI", "PALS_", "SLURM_", "TORCHELASTIC_", "LOCAL_", "ROLE_"}) {
      if (text.starts_with(prefix) && !text.starts_with("HOCKET_TEST_")) {
        names.emplace_back(text.substr(0, text.find('=')));
      }
    }
  }
  for (const std::string& name : names) {
    unsetenv(name.c_str());
  }
}

[[noreturn]] void become_rank(const Processes& processes, int rank, int port,
                              std::atomic<int>& failures, const std::function<void(int)>& body) {
  remove_inherited_variables();
  Environment environment = processes.environment;
  environment.insert({{"RANK", std::to_string(rank)},
                      {"WORLD_SIZE", std::to_string(processes.count)},
                      {"MASTER_ADDR", "127.0.0.1"},
                      {"MASTER_PORT", std::to_string(port)}});
  for (const auto& [name, value] : environment) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new FailureCounter(rank, failures));
  try {
    body(rank);
  } catch (const std::exception& error) {
    ADD_FAILURE() << "uncaught exception: " << error.what();
  }
  std::exit(0);  // Not _exit: exit handlers and leak checks are part of what is tested.
}

/// Polls, because a stopped rank or a hang must not outlast the limit.
std::vector<int> wait_for_all(const std::vector<pid_t>& children, std::chrono::seconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  std::vector<int> statuses(children.size());
  for (std::size_t rank = 0; rank < children.size(); ++rank) {
    while (waitpid(children[rank], &statuses[rank], WNOHANG) != children[rank]) {
      if (std::chrono::steady_clock::now() > deadline) {
        ADD_FAILURE() << "rank " << rank << " was still running after " << limit.count() << " s";
        kill(children[rank], SIGKILL);
        waitpid(children[rank], &statuses[rank], 0);
        break;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }
  return statuses;
}

}  // namespace

int reserve_port() {
  // A connection that the listening side closes first keeps the port in TIME_WAIT, where only a
  // socket that asks for it by number, with SO_REUSEADDR, can have it.
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const bool connected = bind(listener, generic, length) == 0 && listen(listener, 1) == 0 &&
                         getsockname(listener, generic, &length) == 0 &&
                         connect(client, generic, length) == 0;
  EXPECT_TRUE(connected) << "cannot reserve a port";
  if (connected) {
    close(accept(listener, nullptr, nullptr));
  }
  close(client);
  close(listener);
  return ntohs(address.sin_port);
}

void run_processes(const Processes& processes, const std::function<void(int)>& body) {
  void* shared = mmap(nullptr, sizeof(std::atomic<int>), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(shared, MAP_FAILED);
  auto& failures = *new (shared) std::atomic<int>(0);
  const int port = reserve_port();
  const ScratchFolder home;  // For the key file.
  const pid_t parent = getpid();
  std::fflush(nullptr);

  std::vector<pid_t> children;
  for (int rank = 0; rank < processes.count; ++rank) {
    const pid_t child = fork();
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() != parent) {
        _exit(1);
      }
      setenv("HOME", home.path().c_str(), 1);
      become_rank(processes, rank, port, failures, body);
    }
    if (child < 0) {
      ADD_FAILURE() << "cannot fork rank " << rank;
      break;
    }
    children.push_back(child);
  }

  const std::vector<int> statuses = wait_for_all(children, processes.limit);
  for (int rank = 0; rank < std::ssize(statuses); ++rank) {
    const int status = statuses[rank];
    const auto expected = processes.signals.find(rank);
    EXPECT_EQ(WIFSIGNALED(status) ? WTERMSIG(status) : 0,
              expected == processes.signals.end() ? 0 : expected->second)
        << "the signal that ended rank " << rank;
    EXPECT_EQ(WIFEXITED(status) ? WEXITSTATUS(status) : 0,
              processes.statuses.contains(rank) ? processes.statuses.at(rank) : 0)
        << "the status of rank " << rank;
  }
  EXPECT_EQ(failures.load(), 0) << "expectations failed in the ranks";
  munmap(shared, sizeof(std::atomic<int>));
}

}  // namespace hocket::test
