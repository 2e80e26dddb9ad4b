#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <deque>
#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "cli/front_desk.hpp"
#include "cli/recovery.hpp"
#include "cli/relay.hpp"
#include "cli/run_job.hpp"

namespace hocket::cli {

/// What outlasts one start of a job.
struct Launch {
  const Job& job;
  detail::Descriptor signals;
  sigset_t ranks_signal_mask{};
  Relay relay;
  int restarts = 0;  ///< So far, of ranks and of the whole job.
  int whole_restarts = 0;
  std::optional<Exit> first_failure;
  int interruption = 0;  ///< The signal.
  int own_status = 0;
};

/// Watches one start of a job. One that must end is first left alone, then asked, then killed.
class Supervisor {
 public:
  enum class Verdict { succeeded, failed, start_again };

  explicit Supervisor(Launch& launch);

  /// Returns once its processes have ended and their output has been passed on.
  Verdict run();

 private:
  enum class Stage { running, left_alone, asked, killed };

  bool start(int rank);
  void step();
  void hear_reports();
  void on_signal(const signalfd_siginfo& event);
  void on_exit(const Exit& exit);
  void note_failure(const Exit& exit);
  void look_for_absentee();
  void tend_vacancies();
  void let_filters_finish();
  void say_last_words(Verdict verdict);
  void escalate();
  void enter(Stage stage, int signal);
  [[nodiscard]] bool may_restart() const { return launch_.restarts < job_.restarts; }
  [[nodiscard]] detail::TimePoint after_grace() const;

  Launch& launch_;
  const Job& job_ = launch_.job;
  Relay& relay_ = launch_.relay;
  detail::Clock::Attendance attendance_;  ///< `step` reads it often whenever there is a deadline.
  detail::Descriptor port_holder_;
  FrontDesk desk_;
  RankProcesses ranks_;
  std::vector<Cpus> shares_ = share_out(usable_cores(), job_.ranks);
  Recovery recovery_{job_.ranks};

  Stage stage_ = Stage::running;
  detail::TimePoint stage_end_ = detail::TimePoint::max();
  bool has_failure_ = false;
  bool is_given_up_ = false;
  std::optional<detail::TimePoint> first_failure_time_;
  std::vector<Exit> unmentioned_;  ///< Failures to list at the end, after the ranks' own output.
  std::deque<int> vacancies_;      ///< Ranks to replace.
  detail::TimePoint regroup_by_ = detail::TimePoint::max();
  detail::TimePoint next_look_;
};

}  // namespace hocket::cli
