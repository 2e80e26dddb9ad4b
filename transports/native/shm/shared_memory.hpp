#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "base/descriptor.hpp"

namespace hocket::detail {

/// A mapping of anonymous shared memory. It has no name, so it is not limited by /dev/shm and
/// cannot outlive the processes that map it. Pages are zero, and belong to the first to touch them.
class SharedMemory {
 public:
  /// Falls back on private memory, with no descriptor, if the system refuses to share.
  static std::shared_ptr<SharedMemory> create(std::size_t bytes);
  /// Null if `file` is not memory from `create`, or cannot be mapped.
  static std::shared_ptr<SharedMemory> open(const Descriptor& file);

  SharedMemory(void* data, std::size_t bytes, std::shared_ptr<const Descriptor> file);
  SharedMemory(const SharedMemory&) = delete;
  ~SharedMemory();

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// What to pass to a peer. Null unless the memory was created here and can be shared.
  [[nodiscard]] const std::shared_ptr<const Descriptor>& file() const { return file_; }
  /// The errno that made `create` fall back.
  [[nodiscard]] int why_private() const { return why_private_; }

  /// Gives the pages back to the system, although peers may still map them.
  void discard() const;
  /// Once for `create` and for each `open`. The last lets go of the pages, and leaves zeros that
  /// are still safe to read and write.
  void leave();
  /// Swaps the pages that hold these bytes for copies that no other process has.
  void make_private(std::size_t offset, std::size_t bytes) const;
  void close_file() { file_.reset(); }

 private:
  std::atomic<int> users_{1};  ///< Ranks that are threads of one process share the object.
  std::byte* data_;
  std::size_t size_;
  std::shared_ptr<const Descriptor> file_;
  int why_private_ = 0;
};

}  // namespace hocket::detail
