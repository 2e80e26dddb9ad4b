#include "doubles/fake_cuda.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>

#include "base/errors.hpp"
#include "cuda/word_copy.hpp"

namespace hocket::test {

using detail::EventHandle;
using detail::StreamHandle;

namespace {

thread_local int selected_device = 0;
std::atomic<bool> has_shut_down{false};

void require(bool condition, std::string_view rule) {
  if (!condition) {
    detail::fail(ErrorCode::system, "the CUDA double refuses: {}", rule);
  }
}

}  // namespace

FakeCuda::FakeCuda(int devices, int first_gpu) : devices_(devices), first_gpu_(first_gpu) {
  selected_device = 0;
  detail::replace_cuda_runtime(this);
}

FakeCuda::~FakeCuda() {
  for (const std::string& violation : take_violations()) {
    ADD_FAILURE() << "CUDA was misused: " << violation;
  }
  EXPECT_EQ(memory_.block_count(), 0U) << "CUDA memory was leaked";
  EXPECT_EQ(events_.size(), 0U) << "CUDA events were leaked";
  EXPECT_EQ(live_streams_, 0) << "CUDA streams were leaked";
  detail::replace_cuda_runtime(nullptr);
}

void FakeCuda::enqueue(StreamHandle stream, FakeWork work) {
  require_no_trap();
  work.step = [this, step = std::move(work.step)] { return has_trapped_ || step(); };
  streams_.enqueue(checked(stream), std::move(work));
}

std::byte* FakeCuda::host_view(const void* address, std::size_t bytes) const {
  return memory_.host_view(address, bytes);
}

std::vector<std::string> FakeCuda::take_violations() {
  streams_.drain(-1);
  return streams_.take_violations();
}

int FakeCuda::checked(int device) {
  [[maybe_unused]] static const int started = std::atexit([] { has_shut_down = true; });
  if (has_shut_down) {
    ADD_FAILURE() << "CUDA was used after its exit handler";
  }
  require(device >= 0 && device < devices_, "there is no such device");
  contexts_ |= 1U << device;
  return device;
}

StreamHandle FakeCuda::checked(StreamHandle stream) {
  require(!is_capturing(stream), "the stream is being captured");
  return {checked(stream.device), stream.native};
}

std::set<int> FakeCuda::contexts() const {
  std::set<int> devices;
  for (int device = 0; device < devices_; ++device) {
    if ((contexts_ & (1U << device)) != 0) {
      devices.insert(device);
    }
  }
  return devices;
}

void FakeCuda::require_no_trap() const { require(!has_trapped_, "a kernel has trapped"); }

void FakeCuda::require_on(int device, const void* address, std::size_t bytes) const {
  require(memory_.home_of(address) == device, "the memory is not on that device");
  host_view(address, bytes);
}

int FakeCuda::current_device() { return selected_device; }
void FakeCuda::set_device(int device) { selected_device = checked(device); }
void FakeCuda::restore_device(int device) noexcept { selected_device = device; }

detail::GpuUuid FakeCuda::uuid(int device) {
  return {0xFA, 0xCE, static_cast<std::uint8_t>(first_gpu_ + checked(device))};
}

void FakeCuda::release(int device, void* memory) {
  if (!memory_.free(device, memory)) {
    streams_.report("memory was freed that is not an allocation there");
  }
}

void* FakeCuda::allocate(int device, std::size_t bytes) {
  return memory_.allocate(checked(device), bytes);
}

void FakeCuda::free(int device, void* memory) noexcept {
  streams_.drain(device);
  release(device, memory);
}

void* FakeCuda::allocate_pinned(std::size_t bytes) {
  checked(selected_device);
  pinned_bytes_ever_ += bytes;
  return memory_.allocate(FakeMemory::pinned, bytes);
}

void FakeCuda::free_pinned(void* memory) noexcept { free(FakeMemory::pinned, memory); }

bool FakeCuda::is_pinned(const void* host_memory) {
  return memory_.home_of(host_memory) == FakeMemory::pinned;
}

void* FakeCuda::allocate_async(std::size_t bytes, StreamHandle stream) {
  require(!is_full, "out of memory");
  require_no_trap();
  void* memory = allocate(stream.device, bytes);
  scratch_.take(memory, bytes);
  // As a write, so that another stream which does not wait for this point races with it.
  enqueue(stream, {[] { return true; }, {{memory, bytes, true}}});
  return memory;
}

void FakeCuda::free_async(void* memory, StreamHandle stream) noexcept {
  scratch_.give_back(memory);
  streams_.enqueue(checked(stream), {[this, stream, memory] {
                     release(stream.device, memory);
                     return true;
                   }});
}

void FakeCuda::keep_freed_async(int /*device*/, std::size_t bytes) noexcept {
  scratch_.set_threshold(bytes);
  scratch_.trim();
}

StreamHandle FakeCuda::create_stream(int device) {
  const StreamHandle stream = streams_.create(checked(device));
  ++live_streams_;
  return stream;
}

void FakeCuda::destroy(StreamHandle stream) noexcept {
  streams_.destroy(stream);
  --live_streams_;
}

bool FakeCuda::is_completed(StreamHandle stream) {
  const bool is_reached = streams_.is_reached(streams_.end_of(checked(stream)));
  require_no_trap();
  return is_reached;
}

bool FakeCuda::is_capturing(StreamHandle stream) {
  return stream.native != nullptr && stream.native == captured_;
}

void FakeCuda::synchronize(StreamHandle stream) {
  streams_.wait(streams_.end_of(checked(stream)));
  require_no_trap();
  scratch_.trim();
}

FakeStreams::Mark FakeCuda::mark_of(EventHandle event) {
  checked(event.device);
  const std::scoped_lock lock(events_mutex_);
  const auto found = events_.find(reinterpret_cast<std::uintptr_t>(event.native));
  require(found != events_.end(), "there is no such event");
  return found->second;
}

EventHandle FakeCuda::record(StreamHandle stream) {
  require_no_trap();
  const FakeStreams::Mark mark = streams_.end_of(checked(stream));
  const std::scoped_lock lock(events_mutex_);
  events_.emplace(++last_event_, mark);
  return {stream.device, reinterpret_cast<void*>(last_event_)};
}

void FakeCuda::destroy(EventHandle event) noexcept {
  const std::scoped_lock lock(events_mutex_);
  if (events_.erase(reinterpret_cast<std::uintptr_t>(event.native)) == 0) {
    streams_.report("an event was destroyed twice");
  }
}

bool FakeCuda::is_completed(EventHandle event) {
  const FakeStreams::Mark mark = mark_of(event);
  if (blocks_queries && !streams_.is_reached(mark)) {
    ++blocked_queries;
    streams_.wait(mark);
    --blocked_queries;
  }
  const bool is_reached = streams_.is_reached(mark);
  require_no_trap();
  return is_reached;
}

void FakeCuda::synchronize(EventHandle event) {
  streams_.wait(mark_of(event));
  require_no_trap();
  scratch_.trim();
}

void FakeCuda::wait_for_event(StreamHandle stream, EventHandle event) {
  require_no_trap();
  streams_.enqueue(checked(stream), {[] { return true; }}, mark_of(event));
}

void FakeCuda::enqueue_copy(void* to, const void* from, std::size_t bytes, StreamHandle stream) {
  transfers_ += memory_.home_of(to) == memory_.home_of(from) ? 0 : 1;
  enqueue(stream, {[=, this] {
                     std::memcpy(host_view(to, bytes), host_view(from, bytes), bytes);
                     return true;
                   },
                   {{from, bytes, false}, {to, bytes, true}}});
}

void FakeCuda::copy_async(void* to, const void* from, std::size_t bytes, StreamHandle stream) {
  for (const void* address : {static_cast<const void*>(to), from}) {
    const int home = memory_.home_of(address).value_or(FakeMemory::pinned);
    require(home == FakeMemory::pinned || home == stream.device, "the memory is on another device");
    host_view(address, bytes);
  }
  enqueue_copy(to, from, bytes, stream);
  if (!memory_.home_of(to) || !memory_.home_of(from)) {
    synchronize(stream);  // As CUDA may, for memory that is not pinned.
  }
}

void FakeCuda::copy_from_peer_async(void* to, const void* from, int from_device, std::size_t bytes,
                                    StreamHandle stream) {
  require_on(stream.device, to, bytes);
  require_on(from_device, from, bytes);
  enqueue_copy(to, from, bytes, stream);
}

void FakeCuda::copy_strided_async(void* to, const void* from, const detail::CopyShape& shape,
                                  StreamHandle stream) {
  const detail::WordCopy copy = detail::cut_into_words(to, from, shape);
  const std::size_t word = copy.word_bytes;
  const detail::WordOffsets last = copy.locate(copy.word_count - 1);
  require_on(stream.device, to, last.to + word);
  require_on(stream.device, from, last.from + word);
  const auto kernel = [=, this] {
    std::byte* target = host_view(to, last.to + word);
    const std::byte* source = host_view(from, last.from + word);
    for (std::size_t index = copy.word_count; index-- > 0;) {  // GPU threads run in any order.
      const detail::WordOffsets offsets = copy.locate(index);
      require((reinterpret_cast<std::uintptr_t>(to) + offsets.to) % word == 0 &&
                  (reinterpret_cast<std::uintptr_t>(from) + offsets.from) % word == 0,
              "a kernel used a misaligned address");
      std::memcpy(target + offsets.to, source + offsets.from, word);
    }
    return true;
  };
  // Only the first run counts as used, because the gaps may rightly belong to another stream.
  enqueue(stream, {kernel, {{from, shape.run_bytes, false}, {to, shape.run_bytes, true}}});
}

void FakeCuda::zero_async(void* memory, std::size_t bytes, StreamHandle stream) {
  require_on(stream.device, memory, bytes);
  enqueue(stream, {[=, this] {
                     std::memset(host_view(memory, bytes), 0, bytes);
                     return true;
                   },
                   {{memory, bytes, true}}});
}

void FakeCuda::run_async(const detail::SealStep& step, StreamHandle stream) {
  require(is_pinned(step.board), "a kernel can reach only pinned host memory");
  std::vector<MemoryUse> uses;
  if (step.word != nullptr) {
    require_on(stream.device, step.word, sizeof *step.word);
    uses.push_back({step.word, sizeof *step.word, step.kind == detail::SealStep::Kind::stamp});
  }
  const auto kernel = [step, this] {
    detail::SealStep seen = step;
    seen.word = reinterpret_cast<std::uint64_t*>(host_view(step.word, sizeof *step.word));
    has_trapped_ = !seen.run();
    return true;
  };
  enqueue(stream, {kernel, uses});
}

}  // namespace hocket::test
