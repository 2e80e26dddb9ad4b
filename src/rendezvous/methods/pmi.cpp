#include <dlfcn.h>

#include <algorithm>

#include "base/errors.hpp"
#include "rendezvous/methods/board.hpp"
#include "rendezvous/stream.hpp"

namespace hocket::detail::meeting {

namespace {

bool mpi_has_started() {
  int started = 0;
  if (void* symbol = dlsym(RTLD_DEFAULT, "MPI_Initialized")) {
    reinterpret_cast<int (*)(int*)>(symbol)(&started);
  }
  return started != 0;
}

class PmiBoard : public Board {
 public:
  PmiBoard(const Participant& self, int fd) : self_(self), fd_(fd) {
    ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init");
    space_ = pmi_field(ask("cmd=get_my_kvsname", "my_kvsname"), "kvsname").value_or("");
  }

  /// The launcher kills a job in which a rank exits without having said this. MPICH's also crashes,
  /// and loses the ranks' output, if a rank is gone before the reply.
  ~PmiBoard() override {
    const TimePoint deadline = Clock::now() + std::chrono::seconds(in_step_ ? 10 : 1);
    Io result = send_all(fd_, "cmd=finalize\n", deadline);
    std::string line;
    // The reply to a request that timed out may still come first.
    while (result == Io::done && pmi_field(line, "cmd") != "finalize_ack" &&
           Clock::now() < deadline) {
      line.clear();
      result = read_line(line, deadline);
    }
  }

  void share(const std::string& text) override {
    ++round_;
    if (!text.empty()) {
      ask(fmt::format("cmd=put kvsname={} key={} value={}", space_, key_of(*self_.rank), text),
          "put_result");
    }
    ask("cmd=barrier_in", "barrier_out");
  }

  std::string read(int rank) override {
    const std::string line =
        ask(fmt::format("cmd=get kvsname={} key={}", space_, key_of(rank)), "get_result");
    return std::string(pmi_field(line, "value").value_or(""));
  }

 private:
  static constexpr std::size_t longest_line = 4096;

  [[nodiscard]] std::string key_of(int rank) const {
    return fmt::format("hocket-{}-{}", round_, rank);
  }

  /// By the byte: the socket is not ours, so nothing may be read ahead.
  Io read_line(std::string& line, TimePoint deadline) const {
    Io result = Io::done;
    while (result == Io::done && !line.ends_with('\n')) {
      result = line.size() < longest_line ? receive_up_to(fd_, line, line.size() + 1, deadline)
                                          : Io::closed;
    }
    return result;
  }

  std::string ask(const std::string& request, std::string_view expected) {
    in_step_ = false;
    std::string line;
    Io result = send_all(fd_, request + '\n', self_.deadline());
    if (result == Io::done) {
      result = read_line(line, self_.deadline());
    }
    if (result == Io::timed_out && expected == "barrier_out") {
      fail_in_barrier(self_);
    }
    if (result != Io::done || pmi_field(line, "cmd") != expected ||
        pmi_field(line, "rc").value_or("0") != "0") {
      fail(result == Io::timed_out ? ErrorCode::timeout : ErrorCode::rendezvous,
           "the launcher answered \"{}\" on PMI_FD; expected {}. It serves one program for each "
           "rank, once",
           line.substr(0, std::min<std::size_t>(line.find('\n'), 100)), expected);
    }
    in_step_ = true;
    return line;
  }

  const Participant& self_;
  int fd_;
  std::string space_;
  int round_ = 0;
  bool in_step_ = true;  // Whether every request has had its reply.
};

}  // namespace

std::optional<std::string_view> pmi_field(std::string_view line, std::string_view name) {
  while (!line.empty()) {
    const std::string_view field = line.substr(0, line.find_first_of(" \n"));
    if (field.starts_with(name) && field.substr(name.size()).starts_with('=')) {
      return field.substr(name.size() + 1);
    }
    line.remove_prefix(std::min(field.size() + 1, line.size()));
  }
  return std::nullopt;
}

std::unique_ptr<Board> open_pmi(const Participant& self, int fd) {
  if (mpi_has_started()) {
    refuse(
        "MPI_Init has taken the launcher's connection, PMI_FD; expected Options::all_gather, made "
        "from MPI_Allgather, or an init method");
  }
  return std::make_unique<PmiBoard>(self, fd);
}

}  // namespace hocket::detail::meeting
