#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <optional>

namespace hocket::pytorch {

/// How long a blocked call goes without looking for Ctrl-C.
inline constexpr std::chrono::milliseconds between_signal_checks{200};

/// Runs Python's pending signal handlers and throws what they raise, such as KeyboardInterrupt.
/// Does nothing on threads other than the main one.
void check_signals();

bool holds_gil();

/// Lets go of the GIL, if this thread has it. Whoever waits must: the thread that completes an
/// operation needs the GIL to run a future's callbacks, and even to drop a tensor.
class WithoutGil {
 public:
  WithoutGil();

 private:
  std::optional<pybind11::gil_scoped_release> released_;
};

}  // namespace hocket::pytorch
