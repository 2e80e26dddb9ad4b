#pragma once

#include <array>
#include <map>

#include "algorithms/topology.hpp"
#include "engine/data_channel.hpp"
#include "native/link_table.hpp"
#include "native/plan_runner.hpp"
#include "native/shm/shm_transport.hpp"
#include "native/tag_matcher.hpp"
#include "native/tcp/tcp_transport.hpp"
#include "rendezvous/settings.hpp"

namespace hocket::detail {

/// Our own algorithms over shared memory and TCP: the channels "auto", "shm" and "tcp".
class NativeChannel final : public DataChannel {
 public:
  NativeChannel(const Members& members, Monitor& monitor, ChannelKind kind);

  void start(const Call& call) override;
  Progress advance() override;
  std::vector<int> awaited() override { return runner_.awaited(); }

  void post(Transfer& transfer) override { matcher_.post(transfer); }
  bool advance_transfers(std::vector<Transfer*>& finished) override;
  bool withdraw(Transfer& receive) override { return matcher_.withdraw(receive); }
  [[nodiscard]] bool has_backlog() const override { return matcher_.has_backlog(); }
  std::vector<int> undelivered() override;

  [[nodiscard]] Idling idling() const override;
  Bell& bell() override { return shm_.bell(); }
  void prepare_to_sleep() override;
  void cancel() override;
  void close() override;

  Tensor allocate_shared(const Sizes& sizes, DType dtype) override;
  [[nodiscard]] std::string_view transport_to(int peer) const override;

  void on_message(int peer, const Message& message, Descriptor attached) override;
  void on_stream(int peer, Traffic traffic, Descriptor socket) override;

 private:
  struct Prepared {
    Signature signature;
    Plan plan;
    ReduceKernel kernel;
  };

  const Prepared& prepare(const Call& call);
  void report(const PlanRunner::Misfit& misfit);

  const Members& members_;
  Monitor& monitor_;
  bool crowded_;  ///< Ranks outnumber cores.
  Topology topology_;
  LinkTable links_;
  ShmTransport shm_;
  TcpTransport tcp_;
  TagMatcher matcher_;
  PlanRunner runner_;
  std::map<std::array<std::uint64_t, 2>, Prepared> prepared_;  ///< By signature.
  std::size_t prepared_steps_ = 0;
  std::array<const Prepared*, 16> recent_{};  ///< Of those, the last for each verb and root.
  const Call* call_ = nullptr;
};

}  // namespace hocket::detail
