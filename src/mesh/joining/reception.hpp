#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/futex_event.hpp"
#include "mesh/joining/notices.hpp"
#include "net/connection.hpp"

namespace hocket::detail {

/// The newcomers that this process sponsors. Only those count that the sponsor has nothing against
/// and, in a running job, that can be reached and have shown lately that they are running.
class Reception {
 public:
  /// What differs between a meeting and a running job. Called on the loop's thread.
  struct Sponsor {
    /// The notice that turns it away, if any. Asked again with each answer that changes nothing.
    std::function<std::optional<Notice>(GroupId lineage, const Application&, const Connection&)>
        object;
    std::function<void(ProcessId, const Answer&)> on_acceptance = [](ProcessId, const Answer&) {};
    /// One that was still waiting has hung up, with this errno.
    std::function<void(ProcessId, int error)> on_leaving = [](ProcessId, int) {};
  };

  Reception(EventLoop& loop, Sponsor sponsor) : loop_(loop), sponsor_(std::move(sponsor)) {}

  // On the event loop's thread.
  void receive(std::shared_ptr<Connection> connection, GroupId lineage, Application application);
  [[nodiscard]] bool has_unsent() const;
  void close();

  // On any other.
  [[nodiscard]] int count(GroupId lineage);
  void call(GroupId lineage, int most, std::optional<meeting::Ip> outward = {});
  /// Calls up to `most`, and turns away those that do not accept within `patience`. Returns the
  /// others, who then wait for `conclude`.
  std::vector<Peer> call_up(GroupId lineage, int most, Duration patience);
  /// Gives `admission` to those that it names. The others that were called start afresh.
  void conclude(GroupId lineage, const std::optional<Notice>& admission);
  void turn_all_away(const Notice& refusal);

 private:
  struct Applicant {
    enum class Stage { being_reached, waiting, called, accepted, told };

    GroupId lineage;
    Application application;
    std::shared_ptr<Connection> connection;
    Stage stage = Stage::being_reached;
    TimePoint applied_at = Clock::now();
    TimePoint heard_at = applied_at;
    Descriptor probe;  ///< A connection to its listener, which only its kernel need answer.
    std::optional<EventLoop::Watch> probe_watch;

    [[nodiscard]] bool counts_for(GroupId wanted) const;
    void tell_last(const Notice& notice);
  };

  void on_answer(Applicant& applicant, const std::string& frame);
  /// Tells it that it is still waiting, or why it is not.
  void review(Applicant& applicant);
  void try_to_reach(Applicant& applicant);
  static void on_reached(Applicant& applicant, int error);
  /// Runs `visit` on the loop's thread for each applicant to `lineage`.
  void for_each_of(GroupId lineage, const std::function<void(Applicant&)>& visit);

  EventLoop& loop_;
  Sponsor sponsor_;
  std::mutex mutex_;
  FutexEvent changed_;
  std::list<Applicant> applicants_;  ///< Oldest first. Changed only on the event loop's thread.
};

}  // namespace hocket::detail
