#pragma once

#include <memory>
#include <span>
#include <vector>

#include "algorithms/plan.hpp"
#include "engine/data_channel.hpp"
#include "kernels/reduce.hpp"
#include "native/plan_runner.hpp"
#include "native/shm/shm_transport.hpp"

namespace hocket::detail {

/// A plan of one hop through shared memory, with its links, offsets and lengths worked out. It
/// sends the very messages that the plan would, so each rank may use one or not.
class ShmRoutine final : public Routine {
 public:
  /// Null unless the plan has one chunk, sends nothing that it receives, and has all its links.
  static std::unique_ptr<ShmRoutine> make(const Plan& plan, const Call& call, ReduceKernel kernel,
                                          std::span<Link* const> links, PlanRunner& runner,
                                          ShmTransport& transport, bool is_crowded);
  /// Use `make`.
  ShmRoutine(const Plan& plan, ReduceKernel kernel, PlanRunner& runner, ShmTransport& transport,
             bool is_crowded)
      : plan_(plan),
        kernel_(kernel),
        runner_(runner),
        transport_(transport),
        is_crowded_(is_crowded) {}

  void rewind(std::byte* input, std::byte* output, const Dims& dims) {
    call().dims = dims;
    call().input.first.data = input;
    call().output.first.data = output;
    call().digest = 0;
    sent_ = received_ = 0;
  }
  bool advance() override;
  [[nodiscard]] Idling idling() const override;
  /// Starts the runner on the plan, at the point that this has reached.
  void hand_over(const Call& copy) const;

 private:
  /// A whole part of the call's own, or a message with one.
  struct Part {
    ShmLink* link = nullptr;
    bool is_output = false;
    std::uint32_t offset = 0;
    std::uint32_t count = 0;
    std::uint32_t bytes = 0;
  };
  struct Outbound {
    Part part;
    std::size_t step;
    std::size_t reader;
  };
  struct Inbound {
    Part into;
    std::vector<Part> sources;
    bool is_reduction;
  };

  std::byte* address_of(const Part& part);
  Envelope envelope_of(const Part& part);
  bool send(const Outbound& message);
  bool receive(const Inbound& step);

  const Plan& plan_;
  ReduceKernel kernel_;
  PlanRunner& runner_;
  ShmTransport& transport_;
  bool is_crowded_;
  std::vector<Outbound> sends_;
  std::vector<Inbound> receives_;
  std::uint64_t publication_ = 0;
  std::size_t sent_ = 0;
  std::size_t received_ = 0;
};

}  // namespace hocket::detail
