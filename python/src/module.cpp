#include <pybind11/chrono.h>
#include <torch/csrc/utils/pybind.h>

#include "backend.hpp"

PYBIND11_MODULE(_native, module) {
  using hocket::pytorch::Backend;
  using WithoutGil = py::call_guard<py::gil_scoped_release>;

  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>> backend(module, "Backend");
  backend.def("subgroup", &Backend::subgroup, WithoutGil());

  // torch expects these two of any backend that can split, though only NCCL's has a use for them.
  backend.def("perform_nocolor_split", [](const Backend&, const py::object& /*device*/) {});
  if (!py::hasattr(backend, "options")) {
    backend.attr("options") = py::none();
  }

  module.def("connect", &Backend::connect, WithoutGil());
  module.def("close_groups", &hocket::pytorch::Group::close_all, py::arg("failing"), WithoutGil());
}
