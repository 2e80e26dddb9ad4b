#include "staging/gpu_channel.hpp"

#include "staging/gpu_side.hpp"

namespace hocket::detail {

namespace {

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

  void start(const Call& call) override { gpu_ ? gpu_->start(call) : host_->start(call); }
  Progress advance() override { return gpu_ ? gpu_->advance() : host_->advance(); }
  std::vector<int> awaited() override { return gpu_ ? gpu_->awaited() : host_->awaited(); }

  void post(Transfer& transfer) override {
    is_gpu(transfer.device) ? gpu_->post(transfer) : host_->post(transfer);
  }
  bool advance_transfers(std::vector<Transfer*>& finished) override {
    return gpu_ ? gpu_->advance_transfers(finished) : host_->advance_transfers(finished);
  }
  bool withdraw(Transfer& receive) override {
    return is_gpu(receive.device) ? gpu_->withdraw(receive) : host_->withdraw(receive);
  }
  [[nodiscard]] bool has_backlog() const override { return host_->has_backlog(); }
  std::vector<int> undelivered() override { return host_->undelivered(); }

  [[nodiscard]] Idling idling() const override { return host_->idling(); }
  Bell& bell() override { return host_->bell(); }
  void prepare_to_sleep() override {
    host_->prepare_to_sleep();
    if (gpu_) {
      gpu_->prepare_to_sleep();
    }
  }

  void cancel() override {
    host_->cancel();
    if (gpu_) {
      gpu_->cancel();
    }
  }

  Teardown tear_down() noexcept override { return gpu_ ? gpu_->tear_down() : Teardown::done; }

  void close() override {
    host_->close();
    if (gpu_) {
      std::exchange(gpu_, nullptr)->close();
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
  [[gnu::noinline]] void admit_to_gpu(Operation& operation) {
    const auto admit = [this](const Signature& signature, Device device) {
      if (is_gpu(device)) {
        if (!gpu_) {
          gpu_ = std::make_unique<GpuSide>(device, *host_, monitor_, nccl_use_);
        }
        gpu_->check_device(signature, device);
      }
    };
    admit(operation.call.signature, operation.call.device);
    for (const Transfer& transfer : operation.transfers) {
      admit(transfer.signature, transfer.device);
    }
    gpu_->add(operation);
  }

  std::unique_ptr<Host> host_;
  std::unique_ptr<GpuSide> gpu_;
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
