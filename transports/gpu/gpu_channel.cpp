#include "gpu/gpu_channel.hpp"

#include <sched.h>

#include <algorithm>
#include <list>

#include "base/errors.hpp"
#include "gpu/gpu_collectives.hpp"
#include "gpu/gpu_message.hpp"

namespace hocket::detail {

namespace {

/// After this long without progress, even work that should be short is waited for asleep.
constexpr Duration longest_polling = std::chrono::milliseconds(100);

bool is_gpu(Device device) { return device.type() != DeviceType::cpu; }

/// What a group has only once it has been given a CUDA tensor.
struct GpuSide {
  GpuSide(Device device, Carriers host, Monitor& monitor, NcclUse nccl_use)
      : context(device, host, monitor, nccl_use) {}

  GpuContext context;
  GpuCollectives collectives{context};
  std::list<GpuMessage> messages;
  std::uint32_t messages_posted = 0;
  TimePoint moved_at;
};

class GpuChannel final : public ChannelLayer, public CollectiveRunner, public MessageCarrier {
 public:
  GpuChannel(DataChannel& channel, Monitor& monitor, NcclUse nccl_use)
      : channel_(channel), host_(channel), monitor_(monitor), nccl_use_(nccl_use) {}

  void admit_gpu_work(Operation& operation) override;

  void start(Call& call) override {
    call_is_on_gpu_ = is_gpu(call.device);
    call_is_on_gpu_ ? gpu_->collectives.start() : host_.collectives->start(call);
  }
  Progress advance() override {
    return unless_halted(Progress::stalled, [this] { return advance_collectives(); });
  }
  std::vector<int> awaited() override {
    return call_is_on_gpu_ ? gpu_->collectives.awaited() : host_.collectives->awaited();
  }
  [[nodiscard]] Idling idling() const override { return host_.collectives->idling(); }

  void post(Transfer& transfer) override {
    if (is_gpu(transfer.device)) {
      gpu_->messages.emplace_back(gpu_->context, transfer, gpu_->messages_posted++);
    } else {
      host_.messages->post(transfer);
    }
  }
  bool advance_transfers(std::vector<Transfer*>& finished) override {
    return unless_halted(false, [&] { return advance_messages(finished); });
  }
  bool withdraw(Transfer& receive) override {
    const auto takes_back = [&](GpuMessage& each) { return each.withdraw(receive); };
    return is_gpu(receive.device) ? gpu_->messages.remove_if(takes_back) > 0
                                  : host_.messages->withdraw(receive);
  }
  bool peek(Transfer& probe) override { return host_.messages->peek(probe); }
  void put_back(const Transfer& send) override { host_.messages->put_back(send); }

  void prepare_to_sleep() override {
    if (gpu_ && gpu_->context.take_expectation() &&
        Clock::now() - gpu_->moved_at < longest_polling) {
      sched_yield();
      channel_.wakeup.notify();
    }
  }
  void cancel() override {
    if (gpu_) {
      gpu_->context.cancel();
      gpu_->collectives.cancel();
    }
  }
  Teardown tear_down() noexcept override {
    return gpu_ ? gpu_->context.tear_down() : Teardown::done;
  }
  void close() override {
    if (gpu_) {
      channel_.collectives = host_.collectives;
      channel_.messages = host_.messages;
      std::exchange(gpu_, nullptr)->context.janitor->dismiss();
    }
  }

 private:
  /// Whether the data is on a GPU, which must be the group's.
  bool admit_device(const Signature& signature, Device device);
  Progress advance_collectives();
  bool advance_messages(std::vector<Transfer*>& finished);

  /// CUDA's errors after a halt are only its echo.
  template <class Result, class Step>
  Result unless_halted(Result otherwise, const Step& step) {
    if (gpu_->context.is_halted()) {
      return otherwise;
    }
    try {
      return step();
    } catch (const Error&) {
      if (!gpu_->context.is_halted()) {
        throw;
      }
      return otherwise;
    }
  }

  DataChannel& channel_;
  Carriers host_;
  std::unique_ptr<GpuSide> gpu_;
  bool call_is_on_gpu_ = false;
  Monitor& monitor_;
  NcclUse nccl_use_;
};

bool GpuChannel::admit_device(const Signature& signature, Device device) {
  if (is_gpu(device) && !gpu_) {
    gpu_ = std::make_unique<GpuSide>(device, host_, monitor_, nccl_use_);
    channel_.collectives = this;
    channel_.messages = this;
  } else if (is_gpu(device) && device != gpu_->context.device) {
    fail(ErrorCode::unsupported,
         "{}: the data is on {}, expected {}: a communicator serves the GPU that it was first "
         "used with, so make a subgroup for another",
         to_string(signature.verb), to_string(device), to_string(gpu_->context.device));
  }
  return is_gpu(device);
}

void GpuChannel::admit_gpu_work(Operation& operation) {
  GpuWork& work = *operation.holdings.gpu;
  admit_device(operation.call.signature, operation.call.device);
  for (const Transfer& transfer : operation.transfers) {
    work.transfers_left += admit_device(transfer.signature, transfer.device) ? 1 : 0;
  }
  if ((operation.call.signature.traits & trait::sparse) != 0) {
    work.begin_on_host(gpu_->context);
    return;
  }
  gpu_->context.begin(operation.holdings.gpu, std::max<std::size_t>(operation.transfers.size(), 1));
  gpu_->moved_at = Clock::now();
  if (operation.transfers.empty()) {
    // Ranks with CPU memory take other steps, so to them this must be another call.
    operation.call.signature.traits |= trait::on_gpu;
    gpu_->collectives.add(operation.call, work);
  }
}

Progress GpuChannel::advance_collectives() {
  const bool launched = gpu_->collectives.launch_ahead();
  const Progress progress =
      call_is_on_gpu_ ? gpu_->collectives.advance() : host_.collectives->advance();
  if (launched || (call_is_on_gpu_ && progress != Progress::stalled)) {
    gpu_->moved_at = Clock::now();
  }
  return launched && progress == Progress::stalled ? Progress::moved : progress;
}

bool GpuChannel::advance_messages(std::vector<Transfer*>& finished) {
  const bool host_moved = host_.messages->advance_transfers(finished);
  // Those without an owner are the messages' own errands.
  std::erase_if(finished, [](Transfer* transfer) {
    transfer->finished = transfer->finished || transfer->owner == nullptr;
    return transfer->owner == nullptr;
  });
  bool moved = false;
  gpu_->messages.remove_if([&](GpuMessage& message) {
    const Progress progress = message.advance();
    moved = moved || progress != Progress::stalled;
    if (progress == Progress::finished) {
      finished.push_back(&message.transfer());
    }
    return progress == Progress::finished;
  });
  gpu_->moved_at = moved ? Clock::now() : gpu_->moved_at;
  return moved || host_moved;
}

}  // namespace

void add_gpu_support(DataChannel& channel, Monitor& monitor, NcclUse nccl_use) {
  channel.push(std::make_unique<GpuChannel>(channel, monitor, nccl_use));
}

}  // namespace hocket::detail
