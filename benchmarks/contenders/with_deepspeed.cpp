// DeepSpeed's all_reduce through shared memory, without the Python and the dispatcher around it.

#include <sys/mman.h>

#include "bare_torch.hpp"
#include "loop.hpp"

void shm_initialize(int size, int rank, char* address, char* port);
void all_reduce_outer_loop(torch::Tensor& data, std::size_t count, int bytes);

namespace {

int number_in(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr) {
    throw std::runtime_error("this program is started by benchmarks/race");
  }
  return std::stoi(text);
}

class DeepSpeed : public race::Contender {
 public:
  DeepSpeed() {
    std::string prefix = "race";
    std::string job = std::to_string(getppid());
    shm_initialize(size_, rank_, prefix.data(), job.data());
    sum_one_element();
    // It would leave its 66 MiB behind.
    shm_unlink(("deepspeed_allreduce_buffer_" + std::to_string(getuid()) + "_race_" + job + "_" +
                std::to_string(rank_))
                   .c_str());
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  void barrier() override { sum_one_element(); }

  race::Call prepare(const race::Workload& workload, const race::Buffers& buffers) override {
    const bool is_half = workload.dtype == "bfloat16";
    torch::Tensor data{buffers.in, is_half ? c10::ScalarType::BFloat16 : c10::ScalarType::Float};
    const auto bytes = static_cast<int>(workload.count * (is_half ? 2 : 4));
    return [data, count = workload.count, bytes](int) mutable {
      all_reduce_outer_loop(data, count, bytes);
    };
  }

 private:
  static void sum_one_element() {
    float zero = 0;
    torch::Tensor data{&zero, c10::ScalarType::Float};
    all_reduce_outer_loop(data, 1, sizeof zero);
  }

  int rank_ = number_in("RANK");
  int size_ = number_in("WORLD_SIZE");
};

}  // namespace

int main() {
  DeepSpeed contender;
  race::serve(contender);
}
