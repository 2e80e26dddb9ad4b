// The one measuring loop that every contender runs. The driver sends lines of
//
//     operation dtype count offset shared calls
//
// and each rank answers with four readings of the host's clock, in nanoseconds: around the calls,
// each with its input rewritten, and around that rewriting alone.

#include "loop.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <sstream>
#include <vector>

namespace race {

namespace {

/// Values repeat after this many elements: prime, so that no block of the wrong place looks right.
constexpr std::size_t period = 1021;

std::uint32_t encode(unsigned whole_number, const std::string& dtype) {
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(whole_number));
  if (dtype == "float16") {
    constexpr unsigned bias_difference = 127 - 15;
    return whole_number == 0 ? 0 : (bits >> 13U) - (bias_difference << 10U);
  }
  return dtype == "bfloat16" ? bits >> 16U : bits;
}

/// The sum of what some ranks hold, in the workload's dtype.
class Values {
 public:
  Values(const std::string& dtype, int first_rank, int end_rank, int world_size)
      : width_(dtype == "float32" ? 4 : 2), bytes_(2 * period * width_) {
    const unsigned choices = std::max(2, 256 / world_size);  // Sums stay exact in bfloat16.
    for (std::size_t index = 0; index < 2 * period; ++index) {
      unsigned sum = 0;
      for (int rank = first_rank; rank < end_rank; ++rank) {
        const std::uint64_t seed = (index % period) + (rank * period) + 1;
        sum += ((seed * seed * 0x9E3779B97F4A7C15U) >> 40U) % choices;
      }
      const std::uint32_t bits = encode(sum, dtype);
      std::memcpy(&bytes_[index * width_], &bits, width_);
    }
  }

  [[nodiscard]] std::size_t width() const { return width_; }

  void write(std::byte* to, std::size_t count, std::size_t start) const {
    const std::byte* from = &bytes_[start % period * width_];
    for (std::size_t done = 0; done < count; done += period) {
      std::byte* block = to + (done * width_);
      const std::size_t length = std::min(period, count - done) * width_;
      for (std::size_t index = 0; index < length; ++index) {
        block[index] = from[index];
      }
    }
  }

  [[nodiscard]] bool are_in(const std::byte* data, std::size_t count, std::size_t start) const {
    for (std::size_t done = 0; done < count; done += period) {
      if (std::memcmp(data + (done * width_), &bytes_[start % period * width_],
                      std::min(period, count - done) * width_) != 0) {
        return false;
      }
    }
    return true;
  }

 private:
  std::size_t width_;
  std::vector<std::byte> bytes_;
};

std::string clock_reading() {
  return std::to_string(std::chrono::steady_clock::now().time_since_epoch().count());
}

/// A workload with its buffers, ready to be timed.
class Trial {
 public:
  Trial(Contender& contender, const Workload& workload)
      : contender_(contender),
        workload_(workload),
        rank_(contender.rank()),
        size_(contender.size()),
        own_(values_of(rank_)) {
    const auto count_for = [&](bool has_part_per_rank) {
      return workload.count * (has_part_per_rank ? size_ : 1);
    };
    buffers_.in_count = count_for(is_one_of({"scatter", "reduce_scatter", "all_to_all"}));
    buffers_.out_count = count_for(is_one_of({"gather", "all_gather", "all_to_all"}));
    buffers_.in = workload.shared ? contender.allocate_shared(buffers_.in_count * own_.width())
                                  : allocate(in_, buffers_.in_count);
    buffers_.out = is_one_of({"all_reduce", "all_reduce_async", "broadcast"})
                       ? buffers_.in
                       : allocate(out_, buffers_.out_count);
    call_ = contender.prepare(workload, buffers_);
    if (!call_) {
      throw std::runtime_error("this library cannot run " + workload.operation);
    }
  }

  [[nodiscard]] const Workload& workload() const { return workload_; }

  std::string measure(std::size_t calls) {
    repeat(calls / 4, call_);  // Another contender has had the caches since our last turn.
    const std::string with_calls = time(calls, call_);
    if (!result_is_right()) {
      throw std::runtime_error(workload_.operation + " gave a wrong result on rank " +
                               std::to_string(rank_));
    }
    return with_calls + " " + time(calls, [](int) {}) + "\n";
  }

 private:
  [[nodiscard]] bool is_one_of(std::initializer_list<const char*> operations) const {
    return std::ranges::find(operations, workload_.operation) != operations.end();
  }

  [[nodiscard]] Values values_of(int rank) const {
    return {workload_.dtype, rank, rank + 1, size_};
  }

  std::byte* allocate(std::vector<std::byte>& memory, std::size_t count) const {
    memory.resize(workload_.offset + (count * own_.width()));
    return memory.data() + workload_.offset;
  }

  void repeat(std::size_t calls, const Call& call) {
    for (; calls > 0; --calls) {
      root_ = root_ + 1 == size_ ? 0 : root_ + 1;
      own_.write(buffers_.in, buffers_.in_count, ++shift_);
      call(root_);
    }
  }

  std::string time(std::size_t calls, const Call& call) {
    contender_.barrier();
    const std::string start = clock_reading();
    repeat(calls, call);
    const std::string end = clock_reading();
    contender_.barrier();  // So that a rank that is done takes no core from one that is not.
    return start + " " + end;
  }

  [[nodiscard]] bool result_is_right() const {
    const std::size_t count = workload_.count;
    const std::size_t start = shift_ + (buffers_.in_count > count ? rank_ * count : 0);
    if (is_one_of({"gather", "reduce"}) && rank_ != root_) {
      return true;
    }
    if (is_one_of({"all_reduce", "all_reduce_async", "reduce", "reduce_scatter"})) {
      return Values(workload_.dtype, 0, size_, size_).are_in(buffers_.out, count, start);
    }
    if (is_one_of({"broadcast", "scatter", "ping_pong"})) {
      const int source = is_one_of({"ping_pong"}) ? rank_ ^ 1 : root_;
      return values_of(source).are_in(buffers_.out, count, start);
    }
    for (int source = 0; source < size_; ++source) {
      if (!values_of(source).are_in(buffers_.out + (source * count * own_.width()), count, start)) {
        return false;
      }
    }
    return true;
  }

  Contender& contender_;
  Workload workload_;
  int rank_;
  int size_;
  Values own_;
  std::vector<std::byte> in_;
  std::vector<std::byte> out_;
  Buffers buffers_;
  Call call_;
  int root_ = 0;
  std::size_t shift_ = 0;  // Moves with every call, so that a stale result is a wrong one.
};

int connect_to_driver() {
  sockaddr_un address{.sun_family = AF_UNIX};
  (race_folder() + "/driver").copy(address.sun_path, sizeof address.sun_path - 1);
  const int driver = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  if (connect(driver, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw std::runtime_error("cannot reach the driver");
  }
  return driver;
}

}  // namespace

std::string race_folder() {
  const char* folder = std::getenv("RACE_FOLDER");
  if (folder == nullptr) {
    throw std::runtime_error("this program is started by benchmarks/race");
  }
  return folder;
}

void serve(Contender& contender) {
  const int driver = connect_to_driver();
  std::optional<Trial> trial;
  std::string line(256, '\0');
  for (ssize_t length = 0; (length = read(driver, line.data(), line.size())) > 0;) {
    Workload workload;
    std::size_t calls = 0;
    std::istringstream(line.substr(0, length)) >> workload.operation >> workload.dtype >>
        workload.count >> workload.offset >> workload.shared >> calls;
    if (!trial || trial->workload() != workload) {
      trial.emplace(contender, workload);
    }
    const std::string answer = trial->measure(calls);
    send(driver, answer.data(), answer.size(), MSG_NOSIGNAL);
  }
  close(driver);
}

}  // namespace race
