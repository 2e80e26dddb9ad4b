#include "doubles/fake_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "base/errors.hpp"

namespace hocket::test {

namespace {

constexpr std::size_t largest_block = std::size_t{8} << 30U;
constexpr std::size_t remembered_uses = 64;
constexpr std::byte unwritten{0xCD};

std::uintptr_t number_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

}  // namespace

FakeMemory::~FakeMemory() {
  for (const auto& [start, block] : blocks_) {
    munmap(reinterpret_cast<void*>(start), block.size);
  }
}

void* FakeMemory::allocate(int device, std::size_t bytes) {
  const int access = device == pinned ? PROT_READ | PROT_WRITE : PROT_NONE;
  void* address = bytes > largest_block
                      ? MAP_FAILED
                      : mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) {
    detail::fail(ErrorCode::system, "CUDA cannot allocate {} bytes: out of memory", bytes);
  }
  Block block{device, bytes};
  if (device == pinned) {
    std::memset(address, static_cast<int>(unwritten), bytes);
  } else {
    block.contents.assign(bytes, unwritten);
  }
  const std::scoped_lock lock(mutex_);
  blocks_.emplace(number_of(address), std::move(block));
  ++live_blocks_;
  return address;
}

bool FakeMemory::free(int device, void* address) {
  const std::scoped_lock lock(mutex_);
  const auto found = blocks_.find(number_of(address));
  if (found == blocks_.end() || found->second.device != device ||
      (device != pinned && found->second.contents.empty())) {
    return false;
  }
  if (device == pinned) {
    munmap(address, found->second.size);
    blocks_.erase(found);
  } else {
    found->second = {device, found->second.size};  // The address stays taken, so a late use shows.
  }
  --live_blocks_;
  return true;
}

std::size_t FakeMemory::block_count() const {
  const std::scoped_lock lock(mutex_);
  return live_blocks_;
}

FakeMemory::Blocks::iterator FakeMemory::find(const void* address) const {
  auto found = blocks_.upper_bound(number_of(address));
  if (found == blocks_.begin()) {
    return blocks_.end();
  }
  --found;
  return number_of(address) - found->first < found->second.size ? found : blocks_.end();
}

std::optional<int> FakeMemory::home_of(const void* address) const {
  const std::scoped_lock lock(mutex_);
  const auto found = find(address);
  return found == blocks_.end() ? std::nullopt : std::optional(found->second.device);
}

std::byte* FakeMemory::host_view(const void* address, std::size_t bytes) const {
  const std::scoped_lock lock(mutex_);
  auto* itself = static_cast<std::byte*>(const_cast<void*>(address));
  const auto found = find(address);
  if (found == blocks_.end()) {
    return itself;
  }
  Block& block = found->second;
  const std::size_t offset = number_of(address) - found->first;
  if (bytes > block.size - offset) {
    detail::fail(ErrorCode::system, "{} bytes from offset {} run off a block of {}", bytes, offset,
                 block.size);
  }
  if (block.device != pinned && block.contents.empty()) {
    detail::fail(ErrorCode::system, "device memory is used after it was freed");
  }
  return block.device == pinned ? itself : &block.contents[offset];
}

bool FakeMemory::races(MemoryUse use, int stream, const StreamClock& clock) {
  const std::scoped_lock lock(mutex_);
  const auto found = find(use.address);
  if (found == blocks_.end()) {
    return false;
  }
  std::deque<PastUse>& recent = found->second.recent_uses;
  const bool conflict = std::any_of(recent.begin(), recent.end(), [&](const PastUse& past) {
    const auto known = clock.find(past.stream);
    return (use.writes || past.use.writes) &&
           number_of(use.address) < number_of(past.use.address) + past.use.bytes &&
           number_of(past.use.address) < number_of(use.address) + use.bytes &&
           (known == clock.end() || known->second < past.operation);
  });
  recent.push_back({use, stream, clock.at(stream)});
  if (recent.size() > remembered_uses) {
    recent.pop_front();
  }
  return conflict;
}

}  // namespace hocket::test
