#include "interpreter.hpp"

#include <unistd.h>

namespace hocket::pytorch {

void check_signals() {
  if (gettid() != getpid() || Py_IsInitialized() == 0) {
    return;
  }
  const pybind11::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) {
    throw pybind11::error_already_set();
  }
}

bool holds_gil() { return Py_IsInitialized() != 0 && PyGILState_Check() != 0; }

WithoutGil::WithoutGil() {
  if (holds_gil()) {
    released_.emplace();
  }
}

}  // namespace hocket::pytorch
