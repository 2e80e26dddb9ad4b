#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <functional>
#include <hocket/error.hpp>

namespace hocket::python {

namespace nb = nanobind;
using Duration = std::chrono::nanoseconds;

inline constexpr Duration between_signal_checks = std::chrono::milliseconds(200);

// A thread that asks for the GIL while the interpreter ends is unwound by force, which C++ frames
// do not survive. These two park it instead.

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_{};
};

/// Runs `action` with the GIL, on any thread, unless `take_leave_of_python` has been called.
void while_python_lives(const std::function<void()>& action);
/// For the last moment before the interpreter ends. No thread is left in `while_python_lives`.
void take_leave_of_python();
bool has_left_python();

/// Runs Python's signal handlers, and throws what they raise.
void check_signals();

/// Runs `action` on another thread, and calls `while_waiting` every so often with the time so far.
/// If that or Ctrl-C throws, `cut_short` must make the action end. If no thread can be had, it
/// runs on this one.
void run_interruptibly(const std::function<void()>& action, const std::function<void()>& cut_short,
                       const std::function<void(Duration)>& while_waiting = {});

/// Seconds or a timedelta. One that is too long to count is cut to decades.
Duration to_duration(nb::handle time, const char* name);
int to_int(nb::handle number, const char* name);

nb::object to_exception(const Error& error);
[[noreturn]] void refuse(const std::string& message, PyObject* type = PyExc_ValueError);
std::string type_name_of(nb::handle object);

}  // namespace hocket::python
