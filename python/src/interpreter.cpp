#include "interpreter.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <optional>
#include <system_error>
#include <thread>

namespace hocket::python {

namespace {

std::atomic<bool> is_python_ending = false;
std::atomic<int> visitors = 0;

/// To its very end: freeing a tensor or a future lets go of the GIL, in frames that are not ours.
struct Visit {
  Visit() { ++visitors; }
  Visit(const Visit&) = delete;
  ~Visit() { --visitors; }
};

struct ParksIfUnwound {
  ~ParksIfUnwound() {
    while (!has_returned) {
      pause();
    }
  }
  bool has_returned = false;
};

/// Not in the caller's frame, where `noexcept` would end the process first.
[[gnu::noinline]] void take_gil(const auto& take) {
  ParksIfUnwound guard;
  take();
  guard.has_returned = true;
}

}  // namespace

WithoutGil::~WithoutGil() {
  take_gil([this] { PyEval_RestoreThread(state_); });
}

WithGil::WithGil() {
  take_gil([this] { state_ = PyGILState_Ensure(); });
}

void while_python_lives(const std::function<void()>& action) {
  const Visit visit;
  std::optional<WithGil> locked;
  if (!is_python_ending) {
    locked.emplace();
  }
  if (locked && !is_python_ending) {
    const nb::error_scope in_flight;  // A destructor may have led here.
    action();
  }
}

// A forked child may count a thread that it does not have, so the wait has a bound.
void take_leave_of_python() {
  constexpr int most_naps = 1000;
  is_python_ending = true;
  const WithoutGil unlocked;
  for (int naps = 0; visitors > 0 && naps < most_naps; ++naps) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

bool has_left_python() { return is_python_ending; }

void check_signals() {
  if (PyErr_CheckSignals() != 0) {
    throw nb::python_error();
  }
}

void run_interruptibly(const std::function<void()>& action, const std::function<void()>& cut_short,
                       const std::function<void(Duration)>& while_waiting) {
  std::future<void> running;
  try {
    running = std::async(std::launch::async, action);
  } catch (const std::system_error&) {
    const WithoutGil unlocked;
    action();
    return;
  }
  const auto has_ended = [&] {
    const WithoutGil unlocked;
    return running.wait_for(between_signal_checks) == std::future_status::ready;
  };
  try {
    for (Duration waited = between_signal_checks; !has_ended(); waited += between_signal_checks) {
      check_signals();
      if (while_waiting) {
        while_waiting(waited);
      }
    }
  } catch (...) {
    const WithoutGil unlocked;
    cut_short();
    running.wait();
    throw;
  }
  running.get();
}

Duration to_duration(nb::handle time, const char* name) {
  constexpr double decades = 1e9;
  double seconds = 0;
  if (!nb::try_cast(time, seconds)) {
    if (!nb::hasattr(time, "total_seconds")) {
      refuse(std::string("`") + name + "` is " + type_name_of(time) +
                 ", expected seconds or a timedelta",
             PyExc_TypeError);
    }
    seconds = nb::cast<double>(time.attr("total_seconds")());
  }
  if (std::isnan(seconds)) {
    refuse(std::string("`") + name + "` is nan, expected seconds or a timedelta");
  }
  return Duration(std::llround(std::clamp(seconds, -decades, decades) * 1e9));
}

int to_int(nb::handle number, const char* name) {
  int value = 0;
  if (!nb::try_cast(number, value)) [[unlikely]] {
    const bool is_integer = PyIndex_Check(number.ptr()) != 0;
    refuse(std::string("`") + name + "` is " +
               (is_integer ? nb::repr(number).c_str() : type_name_of(number)) +
               ", expected an integer of 32 bits",
           is_integer ? PyExc_ValueError : PyExc_TypeError);
  }
  return value;
}

nb::object to_exception(const Error& error) {
  const std::string_view text = error.what();
  return nb::module_::import_("hocket._errors")
      .attr("make_error")(nb::bytes(text.data(), text.size()), to_string(error.code()),
                          error.ranks());
}

void refuse(const std::string& message, PyObject* type) {
  PyErr_SetString(type, ("hocket: " + message).c_str());
  throw nb::python_error();
}

std::string type_name_of(nb::handle object) {
  return object.is_none() ? "None" : std::string("of type ") + nb::inst_name(object).c_str();
}

}  // namespace hocket::python
