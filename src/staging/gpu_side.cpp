#include "staging/gpu_side.hpp"

#include <sched.h>

#include <algorithm>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

/// After this long without progress, even work that should be short is waited for asleep.
constexpr Duration longest_polling = std::chrono::milliseconds(100);

}  // namespace

GpuSide::GpuSide(Device device, DataChannel& host, Monitor& monitor, NcclUse nccl_use)
    : context_(device, host, monitor, nccl_use) {}

void GpuSide::check_device(const Signature& signature, Device device) const {
  if (device != context_.device) {
    fail(ErrorCode::unsupported,
         "{}: the data is on {}, expected {}: a communicator serves the GPU that it was first "
         "used with, so make a subgroup for another",
         to_string(signature.verb), to_string(device), to_string(context_.device));
  }
}

void GpuSide::add(Operation& operation) {
  GpuWork& work = *operation.holdings.gpu;
  if (operation.holdings.steps) {
    work.begin_on_host(context_);
    return;
  }
  work.transfers_left = static_cast<int>(std::ranges::count_if(
      operation.transfers, [](const Transfer& transfer) { return is_gpu(transfer.device); }));
  context_.begin(operation.holdings.gpu, std::max<std::size_t>(operation.transfers.size(), 1));
  moved_at_ = Clock::now();
  if (operation.transfers.empty()) {
    // Ranks with CPU memory take other steps, so to them this must be another call.
    operation.call.signature.traits |= trait::on_gpu;
    collectives_.add(operation.call, work);
  }
}

void GpuSide::start(const Call& call) {
  call_is_on_gpu_ = is_gpu(call.device);
  call_is_on_gpu_ ? collectives_.start() : context_.host.start(call);
}

Progress GpuSide::advance() {
  const bool launched = collectives_.launch_ahead();
  const Progress progress = call_is_on_gpu_ ? collectives_.advance() : context_.host.advance();
  if (launched || (call_is_on_gpu_ && progress != Progress::stalled)) {
    moved_at_ = Clock::now();
  }
  return launched && progress == Progress::stalled ? Progress::moved : progress;
}

std::vector<int> GpuSide::awaited() {
  return call_is_on_gpu_ ? collectives_.awaited() : context_.host.awaited();
}

void GpuSide::post(Transfer& transfer) {
  messages_.emplace_back(context_, transfer, *transfer.owner->holdings.gpu, messages_posted_++);
}

bool GpuSide::advance_transfers(std::vector<Transfer*>& finished) {
  const bool host_moved = context_.host.advance_transfers(finished);
  if (messages_.empty()) {
    return host_moved;
  }
  // Those without an owner are the messages' own errands.
  std::erase_if(finished, [](Transfer* transfer) {
    transfer->finished = transfer->finished || transfer->owner == nullptr;
    return transfer->owner == nullptr;
  });
  bool moved = false;
  messages_.remove_if([&](GpuMessage& message) {
    const Progress progress = message.advance();
    moved = moved || progress != Progress::stalled;
    if (progress == Progress::finished) {
      finished.push_back(&message.transfer());
    }
    return progress == Progress::finished;
  });
  if (moved) {
    moved_at_ = Clock::now();
  }
  return moved || host_moved;
}

bool GpuSide::withdraw(Transfer& receive) {
  return messages_.remove_if([&](GpuMessage& message) {
    return &message.transfer() == &receive && message.withdraw();
  }) > 0;
}

void GpuSide::prepare_to_sleep() {
  if (context_.take_expectation() && Clock::now() - moved_at_ < longest_polling) {
    sched_yield();
    context_.host.bell().ring();
  }
}

}  // namespace hocket::detail
