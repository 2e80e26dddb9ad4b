#pragma once

#include <list>
#include <vector>

#include "staging/gpu_collectives.hpp"
#include "staging/gpu_message.hpp"

namespace hocket::detail {

inline bool is_gpu(Device device) { return device.type() != DeviceType::cpu; }

/// Everything that a group has only once it has been given a CUDA tensor.
class GpuSide {
 public:
  GpuSide(Device device, DataChannel& host, Monitor& monitor, NcclUse nccl_use);

  /// Throws `unsupported` for any GPU but this one.
  void check_device(const Signature& signature, Device device) const;
  /// Takes an operation with data on the GPU. On the caller's thread, in the order of calls.
  void add(Operation& operation);

  // As in DataChannel. These pass CPU work on to the host channel.
  void start(const Call& call);
  Progress advance();
  std::vector<int> awaited();
  bool advance_transfers(std::vector<Transfer*>& finished);

  // These are for the GPU's share alone.
  void post(Transfer& transfer);
  bool withdraw(Transfer& receive);
  void prepare_to_sleep();
  void cancel() { context_.cancel(); }
  Teardown tear_down() { return context_.tear_down(); }
  void close() { context_.janitor->dismiss(); }

 private:
  GpuContext context_;
  GpuCollectives collectives_{context_};
  std::uint32_t messages_posted_ = 0;
  std::list<GpuMessage> messages_;
  bool call_is_on_gpu_ = false;
  TimePoint moved_at_;
};

}  // namespace hocket::detail
