#include <hocket/hocket.hpp>

#include <map>
#include <span>

#include "loop.hpp"

namespace {

class Hocket : public race::Contender {
 public:
  [[nodiscard]] int rank() const override { return world_.rank(); }
  [[nodiscard]] int size() const override { return world_.size(); }
  void barrier() override { world_.barrier(); }

  std::byte* allocate_shared(std::size_t bytes) override {
    shared_ = world_.shared_empty({static_cast<std::int64_t>(bytes)}, hocket::DType::uint8);
    return shared_.data_ptr<std::byte>();
  }

  race::Call prepare(const race::Workload& workload, const race::Buffers& buffers) override {
    if (workload.dtype != "float32" || workload.offset != 0) {  // No span can describe these.
      const auto data =
          hocket::Tensor::from_blob(buffers.in, {static_cast<std::int64_t>(workload.count)},
                                    hocket::parse_dtype(workload.dtype));
      return [this, data](int) { world_.all_reduce(data); };
    }
    const std::span in(reinterpret_cast<float*>(buffers.in), buffers.in_count);
    const std::span out(reinterpret_cast<float*>(buffers.out), buffers.out_count);
    const int partner = rank() ^ 1;
    return std::map<std::string, race::Call>{
        {"all_reduce", [=, this](int) { world_.all_reduce(in); }},
        {"all_reduce_async", [=, this](int) { world_.all_reduce_async(in).wait(); }},
        {"reduce", [=, this](int root) { world_.reduce(in, out, root); }},
        {"broadcast", [=, this](int root) { world_.broadcast(in, root); }},
        {"gather", [=, this](int root) { world_.gather(in, out, root); }},
        {"scatter", [=, this](int root) { world_.scatter(in, out, root); }},
        {"all_gather", [=, this](int) { world_.all_gather(in, out); }},
        {"reduce_scatter", [=, this](int) { world_.reduce_scatter(in, out); }},
        {"all_to_all", [=, this](int) { world_.all_to_all(in, out); }},
        {"ping_pong", race::ping_pong(
                          rank(), [=, this] { world_.send(in, partner); },
                          [=, this] { world_.recv(out, partner); })},
    }[workload.operation];
  }

 private:
  hocket::Communicator world_ = hocket::init();
  hocket::Tensor shared_;
};

}  // namespace

int main() {
  Hocket contender;
  race::serve(contender);
}
