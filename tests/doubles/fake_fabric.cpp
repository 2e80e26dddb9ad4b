#include "doubles/fake_fabric.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <set>

#include "base/errors.hpp"

namespace hocket::test {

struct FakeFabric::Memory {
  static constexpr int most_ranks = 32;
  static constexpr std::size_t queue_bytes = std::size_t{256} << 10U;

  struct Member {
    detail::GpuUuid gpu;
    std::atomic<bool> has_left;
    std::atomic<bool> is_skipping;
  };
  struct Queue {
    std::atomic<unsigned> kinds_of_sender;
    std::atomic<unsigned> kinds_of_receiver;
    std::atomic<std::size_t> written;
    std::atomic<std::size_t> read;
    std::array<std::byte, queue_bytes> bytes;
  };

  std::atomic<int> joined;
  std::array<Member, most_ranks> members;
  std::array<std::array<Queue, most_ranks>, most_ranks> queues;  ///< By sender, then receiver.
};

detail::Descriptor FakeFabric::create() {
  auto file = detail::Descriptor::open([] { return memfd_create("fake-nccl", MFD_CLOEXEC); });
  if (ftruncate(file.get(), sizeof(Memory)) != 0) {
    detail::fail(ErrorCode::system, "the NCCL double has no memory: {}", detail::errno_text(errno));
  }
  return file;
}

FakeFabric::FakeFabric(Address address, int rank, int size, const detail::GpuUuid& gpu)
    : rank_(rank), size_(size) {
  const std::string path = fmt::format("/proc/{}/fd/{}", address.pid, address.file);
  const auto file =
      detail::Descriptor::open([&] { return open(path.c_str(), O_RDWR | O_CLOEXEC); });
  void* mapped = mmap(nullptr, sizeof(Memory), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (mapped != MAP_FAILED) {
    memory_ = static_cast<Memory*>(mapped);
    memory_->members.at(rank).gpu = gpu;
    ++memory_->joined;
  }
}

FakeFabric::~FakeFabric() {
  if (is_open()) {
    munmap(memory_, sizeof(Memory));
  }
}

bool FakeFabric::has_everyone() const { return memory_->joined == size_; }

void FakeFabric::take_back_joining() { --memory_->joined; }

bool FakeFabric::shares_a_gpu() const {
  std::set<detail::GpuUuid> gpus;
  for (int rank = 0; rank < size_; ++rank) {
    gpus.insert(memory_->members[rank].gpu);
  }
  return std::ssize(gpus) < size_;
}

void FakeFabric::leave() { memory_->members[rank_].has_left = true; }

bool FakeFabric::has_left(int peer) const { return memory_->members[peer].has_left; }

void FakeFabric::skip_the_rest() { memory_->members[rank_].is_skipping = true; }

bool FakeFabric::is_skipping(int peer) const { return memory_->members[peer].is_skipping; }

void FakeFabric::connect(int from, int to, int kind) {
  Memory::Queue& queue = memory_->queues[from][to];
  (from == rank_ ? queue.kinds_of_sender : queue.kinds_of_receiver) |= 1U << kind;
}

bool FakeFabric::is_connected(int from, int to, int kind) const {
  const Memory::Queue& queue = memory_->queues[from][to];
  return from == to || (queue.kinds_of_sender & queue.kinds_of_receiver & (1U << kind)) != 0;
}

std::size_t FakeFabric::write(int to, std::span<const std::byte> bytes) {
  Memory::Queue& queue = memory_->queues[rank_][to];
  const std::size_t start = queue.written % Memory::queue_bytes;
  const std::size_t room = Memory::queue_bytes - (queue.written - queue.read);
  const std::size_t count = std::min({bytes.size(), room, Memory::queue_bytes - start});
  std::copy_n(bytes.begin(), count, queue.bytes.begin() + start);
  queue.written += count;
  return count;
}

std::size_t FakeFabric::read(int from, std::span<std::byte> bytes) {
  Memory::Queue& queue = memory_->queues[from][rank_];
  const std::size_t start = queue.read % Memory::queue_bytes;
  const std::size_t count =
      std::min({bytes.size(), queue.written - queue.read, Memory::queue_bytes - start});
  std::copy_n(queue.bytes.begin() + start, count, bytes.begin());
  queue.read += count;
  return count;
}

bool FakeFabric::is_drained(int to) const {
  const Memory::Queue& queue = memory_->queues[rank_][to];
  return queue.written == queue.read;
}

}  // namespace hocket::test
