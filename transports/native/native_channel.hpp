#pragma once

#include <array>
#include <map>
#include <optional>

#include "algorithms/topology.hpp"
#include "engine/data_channel.hpp"
#include "native/link_table.hpp"
#include "native/plan_runner.hpp"
#include "native/shm/shm_transport.hpp"
#include "native/shm_routine.hpp"
#include "native/size_probe.hpp"
#include "native/tag_matcher.hpp"
#include "native/tcp/tcp_transport.hpp"
#include "native/turn_tuner.hpp"
#include "rendezvous/settings.hpp"

namespace hocket::detail {

/// Our own algorithms over shared memory, TCP and RDMA: the channels of those names and "auto", and
/// the bottom layer of the others.
class NativeChannel final : public ChannelLayer,
                            public CollectiveRunner,
                            public MessageCarrier,
                            public Backlog {
 public:
  NativeChannel(const Members& members, Monitor& monitor, Crew& crew, ChannelKind kind);

  void start(Call& call) override;
  Progress advance() override;
  std::vector<int> awaited() override { return probe_ ? probe_->awaited() : runner_.awaited(); }
  [[nodiscard]] Idling idling() const override;
  Routine* find_routine(const PlainCall& plain) override;
  void take_over(Call& call) override;

  void post(Transfer& transfer) override { matcher_.post(transfer); }
  bool advance_transfers(std::vector<Transfer*>& finished) override;
  bool withdraw(Transfer& receive) override { return matcher_.withdraw(receive); }
  bool peek(Transfer& probe) override;
  void put_back(const Transfer& send) override { matcher_.deliver_locally(send, Age::oldest); }
  Attempt attempt(Transfer& transfer) override;

  [[nodiscard]] bool has_work() const override { return matcher_.has_backlog(); }
  std::vector<int> undelivered() override;
  std::vector<Transfer> unreceived() override { return matcher_.unreceived(); }

  TagMatcher& matcher() { return matcher_; }

  void prepare_to_sleep() override;
  void cancel() override;
  void close() override;

  FutexEvent& wakeup() { return shm_.wakeup(); }
  /// Memory for `Communicator::shared_empty`, which every rank is calling.
  Tensor allocate_shared(const Sizes& sizes, DType dtype);
  /// How data travels to `peer`, for people: "shm", "tcp" or "rdma".
  [[nodiscard]] std::string_view transport_to(int peer) const;
  [[nodiscard]] bool needs_several_flows() const { return tcp_.needs_several_flows(); }

  // From the control plane.
  void on_message(int peer, const Message& message, const Descriptor& attached);
  void on_stream(int peer, Stream stream, Conduit conduit);

 private:
  struct Prepared {
    Signature signature;
    Plan plan;
    ReduceKernel kernel;
    std::unique_ptr<ShmRoutine> routine;
  };
  /// What a plain call of one shape turned out to be.
  struct Precedent {
    PlainCall::Shape shape;
    ShmRoutine* routine = nullptr;
    bool input_is_in = false;
    bool output_is_in = false;
  };

  Prepared prepare(const Call& call);
  Prepared& look_up(const Call& call);
  Precedent& precedent_for(const PlainCall::Shape& shape);
  void set_precedent(const Call& call, Prepared& prepared);
  void forget_plans();
  void begin_collective();
  void run(const Call& call);
  void finish_tuning();
  Progress advance_probe();
  void report(const PlanRunner::Misfit& misfit);

  const Members& members_;
  Monitor& monitor_;
  bool crowded_;  ///< Ranks outnumber cores.
  Topology topology_;
  TurnTuner tuner_;
  bool is_tuning_ = false;
  LinkTable links_;
  ShmTransport shm_;
  TcpTransport tcp_;
  std::unique_ptr<Transport> rdma_;  ///< Null unless some pair may use it.
  TagMatcher matcher_;
  PlanRunner runner_;
  std::map<std::array<std::uint64_t, 3>, Prepared> prepared_;  ///< By signature.
  std::size_t prepared_steps_ = 0;
  std::array<Prepared*, 16> recent_{};  ///< Of those, the last for each verb and root.
  std::array<Precedent, 32> precedents_{};
  ShmRoutine* routine_ = nullptr;  ///< The last that was found.
  Prepared uneven_;  ///< A signature does not give such a call's sizes, so its plan is used once.
  std::optional<SizeProbe> probe_;
  Call* call_ = nullptr;
};

}  // namespace hocket::detail
