#pragma once

#include <atomic>

#include "errors.hpp"

// Operations that nobody will wait for: freed requests and buffered sends.

namespace hocket::mpi {

class Work;

void orphan(std::shared_ptr<Work> work);
/// Waits until the buffered sends that are left hold no more than `bytes`.
void drain_buffered_to(MPI_Count bytes);
/// For MPI_Finalize. It ends what the program never waited for, too.
void finish_orphans();

/// Any call may tell the program that a freed receive has ended, so each looks for data to unpack.
inline constinit std::atomic<bool> has_freed_receives = false;
[[gnu::noinline]] void unpack_freed_receives();

/// Marks where the program's code runs under a lock, so that its calls look for nothing.
struct Reentry {
  Reentry() { ++depth; }
  ~Reentry() { --depth; }
  static inline thread_local int depth = 0;
};

}  // namespace hocket::mpi
