#include "native/shm/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

/// Ranks that are threads of one process use one mapping between them, which is also what lets
/// ThreadSanitizer follow the protocol.
class CreatedHere {
 public:
  static CreatedHere& instance() {
    static auto* const table = new CreatedHere;  // Outlives threads that run during exit.
    return *table;
  }

  void add(ino_t inode, const std::shared_ptr<SharedMemory>& memory) {
    const std::lock_guard lock(mutex_);
    if (by_inode_.size() >= next_sweep_) {
      std::erase_if(by_inode_, [](const auto& entry) { return entry.second.expired(); });
      next_sweep_ = 2 * by_inode_.size();
    }
    by_inode_[inode] = memory;
  }

  std::shared_ptr<SharedMemory> find(ino_t inode) {
    const std::lock_guard lock(mutex_);
    const auto found = by_inode_.find(inode);
    return found == by_inode_.end() ? nullptr : found->second.lock();
  }

 private:
  std::mutex mutex_;
  std::map<ino_t, std::weak_ptr<SharedMemory>> by_inode_;
  std::size_t next_sweep_ = 0;
};

void* map_memory(std::size_t bytes, int fd) {
  return mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
              fd >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
}

/// With private ones, in one step. They stay as they are if there is no memory for that.
void replace_pages(std::byte* first, std::size_t bytes, bool keeps_contents) {
  void* fresh = map_memory(bytes, -1);
  if (fresh == MAP_FAILED) {
    return;
  }
  if (keeps_contents) {
    std::memcpy(fresh, first, bytes);
  }
  if (mremap(fresh, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, first) == MAP_FAILED) {
    munmap(fresh, bytes);
  }
}

}  // namespace

std::shared_ptr<SharedMemory> SharedMemory::create(std::size_t bytes) {
  Descriptor file =
      Descriptor::open([] { return memfd_create("hocket", MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  struct stat status{};
  // Sealed, so that no mapping can ever reach past the end and raise SIGBUS.
  const bool shareable = file && may_grow_files_to(bytes) &&
                         ftruncate(file.get(), static_cast<off_t>(bytes)) == 0 &&
                         fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0 &&
                         fstat(file.get(), &status) == 0;
  const int error = errno;
  void* data = map_memory(bytes, shareable ? file.get() : -1);
  if (data == MAP_FAILED) {
    fail_with_errno(fmt::format("map {} bytes of memory", bytes));
  }
  if (!shareable) {
    auto memory = std::make_shared<SharedMemory>(data, bytes, nullptr);
    memory->why_private_ = error;
    return memory;
  }
  auto memory =
      std::make_shared<SharedMemory>(data, bytes, std::make_shared<Descriptor>(std::move(file)));
  CreatedHere::instance().add(status.st_ino, memory);
  return memory;
}

std::shared_ptr<SharedMemory> SharedMemory::open(const Descriptor& file) {
  struct stat status{};
  const int seals = file ? fcntl(file.get(), F_GET_SEALS) : -1;
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &status) != 0) {
    return nullptr;
  }
  if (auto own = CreatedHere::instance().find(status.st_ino)) {
    for (int users = own->users_; users > 0;) {
      if (own->users_.compare_exchange_weak(users, users + 1)) {
        return own;
      }
    }
  }
  const auto bytes = static_cast<std::size_t>(status.st_size);
  void* data = map_memory(bytes, file.get());
  return data == MAP_FAILED ? nullptr : std::make_shared<SharedMemory>(data, bytes, nullptr);
}

SharedMemory::SharedMemory(void* data, std::size_t bytes, std::shared_ptr<const Descriptor> file)
    : data_(static_cast<std::byte*>(data)), size_(bytes), file_(std::move(file)) {}

SharedMemory::~SharedMemory() { munmap(data_, size_); }

void SharedMemory::leave() {
  if (--users_ == 0) {
    replace_pages(data_, size_, false);
  }
}

void SharedMemory::make_private(std::size_t offset, std::size_t bytes) const {
  const std::size_t skew = offset % getpagesize();
  const std::size_t whole = (skew + bytes + getpagesize() - 1) / getpagesize() * getpagesize();
  replace_pages(data_ + offset - skew, whole, true);
}

void SharedMemory::discard() const { madvise(data_, size_, MADV_REMOVE); }

}  // namespace hocket::detail
