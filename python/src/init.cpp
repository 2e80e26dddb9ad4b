#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <cstring>
#include <hocket/hocket.hpp>
#include <stdexcept>

#include "communicator.hpp"

namespace hocket::python {

namespace {

using namespace nb::literals;

/// The library may drop the exception on a thread that lacks the GIL, so it gets only the text.
auto call_python(const auto& action) {
  const WithGil locked;
  try {
    return action();
  } catch (const nb::python_error& error) {
    throw std::runtime_error(nb::repr(error.value()).c_str());
  }
}

Store to_store(nb::handle store) {
  return {
      .set = [=](const std::string& key,
                 const std::string& value) { call_python([&] { store.attr("set")(key, value); }); },
      .get =
          [=](const std::string& key, std::chrono::milliseconds wait) {
            return call_python([&] {
              return nb::cast<std::optional<std::string>>(
                  store.attr("get")(key, std::chrono::duration<double>(wait).count()));
            });
          }};
}

AllGather to_all_gather(nb::handle all_gather, std::size_t ranks) {
  return [=](const void* mine, void* all, std::size_t bytes) {
    call_python([&] {
      const auto joined =
          nb::cast<nb::bytes>(nb::bytes("").attr("join")(all_gather(nb::bytes(mine, bytes))));
      if (joined.size() != ranks * bytes) {
        refuse("`all_gather` did not return every rank's bytes");
      }
      std::memcpy(all, joined.data(), joined.size());
    });
  };
}

nb::object meet(std::string channel, nb::handle timeout, std::string init_method,
                std::optional<int> rank, std::optional<int> world_size, std::string interface,
                std::string port_range, std::string secret, std::string trace, nb::handle store,
                nb::handle all_gather, std::optional<int> threads, nb::handle host_timeout,
                std::optional<bool> encrypt) {
  if (!all_gather.is_none() && !world_size) {
    refuse("`all_gather` needs `world_size` too");
  }
  const Options options{
      std::move(channel),
      timeout.is_none() ? std::nullopt : std::optional(to_duration(timeout, "timeout")),
      std::move(init_method),
      rank,
      world_size,
      std::move(interface),
      std::move(port_range),
      std::move(secret),
      std::move(trace),
      store.is_none() ? std::nullopt : std::optional(to_store(store)),
      all_gather.is_none() ? AllGather() : to_all_gather(all_gather, *world_size),
      threads,
      host_timeout.is_none() ? std::nullopt
                             : std::optional(to_duration(host_timeout, "host_timeout")),
      encrypt};
  Communicator world = (WithoutGil(), init(options));
  return PyCommunicator::make(std::move(world));
}

}  // namespace

void bind_init(nb::module_& module) {
  module.def("note_meeting", detail::note_meeting);
  module.def("invites_to_elastic_job", detail::invites_to_elastic_job);
  module.def("init", meet, "channel"_a, "timeout"_a.none(), "init_method"_a, "rank"_a.none(),
             "world_size"_a.none(), "interface"_a, "port_range"_a, "secret"_a, "trace"_a,
             "store"_a.none(), "all_gather"_a.none(), "threads"_a.none(), "host_timeout"_a.none(),
             "encrypt"_a.none());
}

}  // namespace hocket::python
