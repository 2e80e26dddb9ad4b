#include <nanobind/stl/string_view.h>

#include "calls.hpp"
#include "communicator.hpp"
#include "gpu_cache.hpp"
#include "tensor.hpp"

NB_MODULE(_native, module) {
  using namespace hocket::python;
  using hocket::detail::Verb;

  nb::set_leak_warnings(false);  // A daemon thread may rightly hold a group to the end.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const hocket::Error& error) {
      try {
        const nb::object exception = to_exception(error);
        PyErr_SetObject(exception.type().ptr(), exception.ptr());
      } catch (nb::python_error& interrupt) {
        interrupt.restore();
      }
    }
  });

  module.attr("any_source") = hocket::any_source;
  module.attr("any_tag") = hocket::any_tag;
  module.attr("lowest_private_tag") = hocket::detail::lowest_private_tag;
  module.attr("private_tags") = hocket::detail::private_tags;
  nb::enum_<Verb>(module, "Verb")
      .value("all_reduce", Verb::all_reduce)
      .value("reduce", Verb::reduce)
      .value("broadcast", Verb::broadcast)
      .value("gather", Verb::gather)
      .value("scatter", Verb::scatter)
      .value("all_gather", Verb::all_gather)
      .value("reduce_scatter", Verb::reduce_scatter)
      .value("all_to_all", Verb::all_to_all)
      .value("barrier", Verb::barrier);

  module.def("name_of_op", [](nb::handle op) { return to_string(to_op(op)); }, nb::arg().none());

  bind_overlaps(module);
  bind_tensors(module);
  bind_requests(module);
  CommunicatorClass communicator = bind_groups(module);
  bind_calls(communicator);
  bind_group_methods(module);
  bind_init(module);
  bind_keeper(module);
  bind_gpu_cache(module);
}
