#pragma once

#include <functional>
#include <thread>

namespace hocket::detail {

/// Starts a named thread that takes no signals, so that they keep reaching the program's own.
std::thread start_helper_thread(const char* name, std::function<void()> body);

/// Whether the calling thread is one of those, and so not the program's.
bool on_helper_thread();

/// One turn of a spinning wait.
inline void relax_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// After a fence, keeps later loads from being issued even speculatively until it has passed.
inline void stop_speculation() {
#if defined(__x86_64__)
  __builtin_ia32_lfence();
#endif
}

}  // namespace hocket::detail
