#include "functions.hpp"

#include <nanobind/stl/string.h>

#include <cstring>
#include <stdexcept>
#include <string>

namespace hocket::python {

namespace {

// The function gets copies, since it may keep what it is given.
void apply(nb::handle combine, const void* left, void* right, std::size_t bytes) {
  std::string failure = "the interpreter has ended";
  while_python_lives([&] {
    try {
      const nb::bytearray result(right, bytes);
      combine(nb::bytearray(left, bytes), result);
      std::memcpy(right, result.data(), bytes);
      failure.clear();
    } catch (const nb::python_error& raised) {
      failure = nb::repr(raised.value()).c_str();
      if (raised.matches(PyExc_KeyboardInterrupt)) {
        PyErr_SetInterrupt();  // It is meant for the program.
      }
    }
  });
  if (!failure.empty()) {
    throw std::runtime_error(failure.substr(0, 500));
  }
}

}  // namespace

ReduceFunction to_function(nb::handle function, nb::handle like, bool is_one_part,
                           Buffers& buffers) {
  const nb::object adapted =
      nb::module_::import_("hocket._functions").attr("Adapted")(function, like);
  buffers.keep(adapted);
  // One item is the whole array, so the function need not work element by element.
  const auto whole = nb::cast<std::size_t>(adapted.attr("nbytes"));
  const auto item_bytes =
      is_one_part || whole == 0 ? nb::cast<std::size_t>(adapted.attr("itemsize")) : whole;
  return {item_bytes,
          [combine = nb::handle(adapted), item_bytes](const void* left, void* right,
                                                      std::size_t count) {
            apply(combine, left, right, count * item_bytes);
          },
          nb::cast<std::string>(adapted.attr("name"))};
}

}  // namespace hocket::python
