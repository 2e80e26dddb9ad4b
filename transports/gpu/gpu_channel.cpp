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
  GpuSide(Device device, DataChannel& host, Monitor& monitor, NcclUse nccl_use)
      : context(device, host, monitor, nccl_use) {}

  GpuContext context;
  GpuCollectives collectives{context};
  std::list<GpuMessage> messages;
  std::uint32_t messages_posted = 0;
  TimePoint moved_at;
};

template <class Host>
class GpuChannel final : public DataChannel {
 public:
  GpuChannel(std::unique_ptr<Host> host, Monitor& monitor, NcclUse nccl_use)
      : host_(std::move(host)), monitor_(monitor), nccl_use_(nccl_use) {}

  void admit_operation(Operation& operation) override {
    if (operation.holdings.gpu) [[unlikely]] {
      admit_to_gpu(operation);
    }
  }

  void start(const Call& call) override {
    call_is_on_gpu_ = is_gpu(call.device);
    call_is_on_gpu_ ? gpu_->collectives.start() : host_->start(call);
  }
  Progress advance() override { return gpu_ ? advance_with_gpu() : host_->advance(); }
  std::vector<int> awaited() override {
    return call_is_on_gpu_ ? gpu_->collectives.awaited() : host_->awaited();
  }

  void post(Transfer& transfer) override {
    if (is_gpu(transfer.device)) [[unlikely]] {
      gpu_->messages.emplace_back(gpu_->context, transfer, gpu_->messages_posted++);
    } else {
      host_->post(transfer);
    }
  }
  bool advance_transfers(std::vector<Transfer*>& finished) override {
    const bool moved = host_->advance_transfers(finished);
    return (gpu_ && advance_messages(finished)) || moved;
  }
  bool withdraw(Transfer& receive) override {
    const auto takes_back = [&](GpuMessage& each) { return each.withdraw(receive); };
    return is_gpu(receive.device) ? gpu_->messages.remove_if(takes_back) > 0
                                  : host_->withdraw(receive);
  }
  [[nodiscard]] bool has_backlog() const override { return host_->has_backlog(); }
  std::vector<int> undelivered() override { return host_->undelivered(); }

  [[nodiscard]] Idling idling() const override { return host_->idling(); }
  Bell& bell() override { return host_->bell(); }
  void prepare_to_sleep() override {
    host_->prepare_to_sleep();
    if (gpu_ && gpu_->context.take_expectation() &&
        Clock::now() - gpu_->moved_at < longest_polling) {
      sched_yield();
      bell().ring();
    }
  }

  void cancel() override {
    host_->cancel();
    if (gpu_) {
      gpu_->context.cancel();
    }
  }
  Teardown tear_down() noexcept override {
    return gpu_ ? gpu_->context.tear_down() : Teardown::done;
  }
  void close() override {
    host_->close();
    if (gpu_) {
      std::exchange(gpu_, nullptr)->context.janitor->dismiss();
    }
  }

  Tensor allocate_shared(const Sizes& sizes, DType dtype) override {
    return host_->allocate_shared(sizes, dtype);
  }
  [[nodiscard]] std::string_view transport_to(int peer) const override {
    return host_->transport_to(peer);
  }
  void on_message(int peer, const Message& message, Descriptor attached) override {
    host_->on_message(peer, message, std::move(attached));
  }
  void on_stream(int peer, Traffic traffic, Descriptor socket) override {
    host_->on_stream(peer, traffic, std::move(socket));
  }

 private:
  /// Whether the data is on a GPU, which must be the group's.
  bool admit_device(const Signature& signature, Device device) {
    if (is_gpu(device) && !gpu_) {
      gpu_ = std::make_unique<GpuSide>(device, *host_, monitor_, nccl_use_);
    } else if (is_gpu(device) && device != gpu_->context.device) {
      fail(ErrorCode::unsupported,
           "{}: the data is on {}, expected {}: a communicator serves the GPU that it was first "
           "used with, so make a subgroup for another",
           to_string(signature.verb), to_string(device), to_string(gpu_->context.device));
    }
    return is_gpu(device);
  }

  [[gnu::noinline]] void admit_to_gpu(Operation& operation) {
    GpuWork& work = *operation.holdings.gpu;
    admit_device(operation.call.signature, operation.call.device);
    for (const Transfer& transfer : operation.transfers) {
      work.transfers_left += admit_device(transfer.signature, transfer.device) ? 1 : 0;
    }
    if (operation.holdings.steps) {
      work.begin_on_host(gpu_->context);
      return;
    }
    gpu_->context.begin(operation.holdings.gpu,
                        std::max<std::size_t>(operation.transfers.size(), 1));
    gpu_->moved_at = Clock::now();
    if (operation.transfers.empty()) {
      // Ranks with CPU memory take other steps, so to them this must be another call.
      operation.call.signature.traits |= trait::on_gpu;
      gpu_->collectives.add(operation.call, work);
    }
  }

  [[gnu::noinline]] Progress advance_with_gpu() {
    const bool launched = gpu_->collectives.launch_ahead();
    const Progress progress = call_is_on_gpu_ ? gpu_->collectives.advance() : host_->advance();
    if (launched || (call_is_on_gpu_ && progress != Progress::stalled)) {
      gpu_->moved_at = Clock::now();
    }
    return launched && progress == Progress::stalled ? Progress::moved : progress;
  }

  [[gnu::noinline]] bool advance_messages(std::vector<Transfer*>& finished) {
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
    return moved;
  }

  std::unique_ptr<Host> host_;
  std::unique_ptr<GpuSide> gpu_;
  bool call_is_on_gpu_ = false;
  Monitor& monitor_;
  NcclUse nccl_use_;
};

}  // namespace

std::unique_ptr<DataChannel> with_gpu_support(std::unique_ptr<DataChannel> host, Monitor& monitor,
                                              NcclUse nccl_use) {
  return std::make_unique<GpuChannel<DataChannel>>(std::move(host), monitor, nccl_use);
}

std::unique_ptr<DataChannel> with_gpu_support(std::unique_ptr<NativeChannel> host, Monitor& monitor,
                                              NcclUse nccl_use) {
  return std::make_unique<GpuChannel<NativeChannel>>(std::move(host), monitor, nccl_use);
}

}  // namespace hocket::detail
