#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/gather.h>
#include <gloo/math.h>
#include <gloo/reduce.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/scatter.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "loop.hpp"

namespace {

class Gloo : public race::Contender {
 public:
  Gloo() {
    gloo::rendezvous::FileStore store(race::race_folder());
    const char* address = std::getenv("RACE_ADDRESS");  // Set by benchmarks/across_hosts.
    auto device = gloo::transport::tcp::CreateDevice(address != nullptr ? address : "127.0.0.1");
    auto context = std::make_shared<gloo::rendezvous::Context>(
        std::stoi(std::getenv("RANK")), std::stoi(std::getenv("WORLD_SIZE")));
    context->connectFullMesh(store, device);
    context_ = context;
  }

  [[nodiscard]] int rank() const override { return context_->rank; }
  [[nodiscard]] int size() const override { return context_->size; }

  void barrier() override {
    gloo::BarrierOptions options(context_);
    gloo::barrier(options);
  }

  race::Call prepare(const race::Workload& workload, const race::Buffers& buffers) override {
    in_ = reinterpret_cast<float*>(buffers.in);
    out_ = reinterpret_cast<float*>(buffers.out);
    in_count_ = buffers.in_count;
    out_count_ = buffers.out_count;
    if (workload.dtype == "bfloat16") {
      return [this](int) { all_reduce(reinterpret_cast<std::uint16_t*>(in_), race::sum_bfloat16); };
    }
    return std::map<std::string, race::Call>{
        {"all_reduce", [this](int) { all_reduce(in_, sum_floats); }},
        {"reduce", [this](int root) { reduce(root); }},
        {"broadcast", [this](int root) { broadcast(root); }},
        {"gather", [this](int root) { gather(root); }},
        {"scatter", [this](int root) { scatter(root); }},
        {"all_gather", [this](int) { exchange(gloo::allgather); }},
        {"reduce_scatter", [this](int) { reduce_scatter(); }},
        {"all_to_all", [this](int) { exchange(gloo::alltoall); }},
        {"ping_pong", race::ping_pong(
                          rank(), [this] { send(); }, [this] { receive(); })},
    }[workload.operation];
  }

 private:
  static void sum_floats(void* sum, const void* a, const void* b, std::size_t count) {
    gloo::sum<float>(sum, a, b, count);
  }

  void all_reduce(auto* data, const gloo::AllreduceOptions::Func& sum) {
    gloo::AllreduceOptions options(context_);
    options.setOutput(data, in_count_);
    options.setReduceFunction(sum);
    gloo::allreduce(options);
  }

  void reduce(int root) {
    gloo::ReduceOptions options(context_);
    options.setInput(in_, in_count_);
    options.setOutput(out_, out_count_);
    options.setRoot(root);
    options.setReduceFunction(sum_floats);
    gloo::reduce(options);
  }

  /// As PyTorch's Gloo backend does it.
  void reduce_scatter() {
    all_reduce(in_, sum_floats);
    std::copy_n(in_ + (rank() * out_count_), out_count_, out_);
  }

  void broadcast(int root) {
    gloo::BroadcastOptions options(context_);
    options.setOutput(in_, in_count_);
    options.setRoot(root);
    gloo::broadcast(options);
  }

  void gather(int root) {
    gloo::GatherOptions options(context_);
    options.setInput(in_, in_count_);
    if (rank() == root) {
      options.setOutput(out_, out_count_);
    }
    options.setRoot(root);
    gloo::gather(options);
  }

  void scatter(int root) {
    gloo::ScatterOptions options(context_);
    if (rank() == root) {
      std::vector<float*> parts(size());
      for (std::size_t part = 0; part < parts.size(); ++part) {
        parts[part] = in_ + (part * out_count_);
      }
      options.setInputs(parts, out_count_);
    }
    options.setOutput(out_, out_count_);
    options.setRoot(root);
    gloo::scatter(options);
  }

  template <class Options>
  void exchange(void (*collective)(Options&)) {
    Options options(context_);
    options.setInput(in_, in_count_);
    options.setOutput(out_, out_count_);
    collective(options);
  }

  void send() {
    const auto buffer = context_->createUnboundBuffer(in_, in_count_ * sizeof(float));
    buffer->send(rank() ^ 1, 0);
    buffer->waitSend();
  }

  void receive() {
    const auto buffer = context_->createUnboundBuffer(out_, out_count_ * sizeof(float));
    buffer->recv(rank() ^ 1, 0);
    buffer->waitRecv();
  }

  std::shared_ptr<gloo::Context> context_;
  float* in_ = nullptr;
  float* out_ = nullptr;
  std::size_t in_count_ = 0;
  std::size_t out_count_ = 0;
};

}  // namespace

int main() {
  Gloo contender;
  race::serve(contender);
}
