#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "api/channels.hpp"
#include "engine/engine.hpp"
#include "failure/survivor_vote.hpp"
#include "hocket/communicator.hpp"
#include "rendezvous/settings.hpp"

namespace hocket::detail {

/// What the groups that stem from one `init()` have in common.
struct Job {
  std::shared_ptr<Mesh> mesh;
  std::shared_ptr<Trace> trace;
  std::shared_ptr<Crew> crew;
  std::shared_ptr<HelperPool> helpers;
};

/// Everything behind a Communicator, wired together. Thread-safe.
class Group : private Mesh::Recipient {
 public:
  /// How long a group may take to close when nobody asked it to: at exit, or under an exception.
  static constexpr Duration hurried = std::chrono::seconds(2);

  /// The one way to make a group. Every member makes it by itself, from the same charter.
  static Communicator create(const Job& job, Charter charter, Duration timeout);
  /// Use `create`.
  Group(const Job& job, Members members, Duration timeout);

  [[nodiscard]] int rank() const { return members_.rank(); }
  [[nodiscard]] int size() const { return members_.size(); }
  /// Where this rank runs, among the group's.
  struct Place {
    int host;
    int local_rank;
    int local_size;
  };
  [[nodiscard]] const Place& place() const { return place_; }
  [[nodiscard]] Engine& engine() { return engine_; }

  /// Runs `action` with the group to itself. Throws if the group is closed.
  void inspect(const std::function<void(const Members&, Channels&)>& action);
  void set_timeout(Duration timeout);

  /// What it takes to make more groups. Throws if this one is closed.
  struct Heritage {
    Job job;
    Duration timeout;
  };
  Heritage heritage();
  [[nodiscard]] const Charter& charter() const { return members_.charter(); }

  /// Whether it has timed out on ranks that still answer.
  bool has_late_ranks();
  /// The newcomers that wait at this process for this group.
  int count_own_newcomers();

  /// Waits until `expected` messages that were sent at once have come, ever, and returns those that
  /// no receive has taken. Throws if the group fails first.
  std::vector<std::shared_ptr<const Arrival>> await_mail(std::int64_t expected);

  /// A group of `ranks`, this one among them. Every call with one `purpose` and list makes another.
  Communicator derive(const std::vector<int>& ranks, const std::string& purpose);
  /// Aborts this group and agrees with the others on who is in the next. May be repeated, with the
  /// same result.
  Decision vote(SurvivorVote::Terms terms);
  /// As `SurvivorVote::Terms::unproved`. Only before the group is handed out.
  void set_unproved(std::size_t count) { unproved_ = count; }
  [[nodiscard]] std::size_t unproved() const { return unproved_; }
  /// Closes the group, and has any later `vote` throw `error` too.
  void give_up(const Error& error);
  /// Throws if the decision leaves ranks out. The others hear it first, as the group stays open.
  void insist_on_everyone(const Decision& decision);

  /// Returns the error that no caller has had yet. May be repeated.
  std::optional<Error> close(Duration limit);

 private:
  void leave(Delivery delivery) override;
  bool try_to_run_deliveries() override { return engine_.try_to_deliver_news(); }
  void foresee_failure() override { monitor_.note_omen(); }
  void on_message(int peer, Message message, Descriptor attached) override;
  void on_stream(int peer, Stream stream, Conduit conduit) override;
  void on_departure(int peer, Departure departure) override;
  void on_setback(int peer, int error) override;
  void on_silence(int peer) override { monitor_.hear_of_silence(members_.rank_of(peer)); }
  Notes own_notes() override { return monitor_.bulletin().own_notes(); }

  std::shared_ptr<Trace> trace_;
  std::shared_ptr<Crew> crew_;
  std::shared_ptr<HelperPool> helpers_;
  Members members_;
  Place place_;
  Monitor monitor_;
  Channels channels_;
  Engine engine_;
  std::map<GroupId, std::uint64_t> times_derived_;
  std::recursive_timed_mutex closing_;
  std::size_t unproved_ = 0;
  bool close_begun_ = false;
  std::optional<Error> reason_for_giving_up_;  ///< Under `closing_`.
};

struct CommunicatorAccess {
  static Communicator make(std::shared_ptr<Group> group) { return Communicator(std::move(group)); }
  static Group& group_of(const Communicator& communicator) { return communicator.group(); }
};

}  // namespace hocket::detail
