#include "api/keeper.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>

#include "communicator.hpp"

namespace hocket::python {

namespace {

using detail::Keeper;

class HeldBytes {
 public:
  explicit HeldBytes(nb::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_SIMPLE) != 0) {
      throw nb::python_error();
    }
  }
  HeldBytes(const HeldBytes&) = delete;
  ~HeldBytes() { PyBuffer_Release(&view_); }

  [[nodiscard]] Keeper::Bytes bytes() const {
    return {static_cast<const std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

void keep(Keeper& keeper, PyCommunicator& world, const nb::list& objects) {
  std::deque<HeldBytes> held;
  std::vector<Keeper::Bytes> parts;
  for (const nb::handle object : objects) {
    parts.push_back(held.emplace_back(object).bytes());
  }
  const WithoutGil unlocked;
  keeper.keep(world.get(), parts);
}

nb::list views_of_parts(const Keeper& keeper) {
  nb::list views;
  for (const Keeper::Bytes part : keeper.parts()) {
    // Writable, or the arrays that are made of them would not be.
    views.append(nb::steal(
        PyMemoryView_FromMemory(const_cast<char*>(reinterpret_cast<const char*>(part.data())),
                                std::ssize(part), PyBUF_WRITE)));
  }
  return views;
}

nb::tuple regroup_and_hand_over(Keeper& keeper, PyCommunicator& world, Keeper::Occasion occasion) {
  Keeper::Outcome outcome;
  run_interruptibly([&] { outcome = keeper.regroup(world.get(), occasion); },
                    [&] { keeper.interrupt(); });
  return nb::make_tuple(
      outcome.world ? PyCommunicator::make(std::move(*outcome.world)) : nb::find(&world),
      outcome.must_restore);
}

bool have_all_finished(PyCommunicator& world) {
  bool result = false;
  run_interruptibly([&] { result = Keeper::have_all_finished(world.get()); },
                    [&] { world.get().abort(); });
  return result;
}

bool has_lost_rank(PyCommunicator& world, const std::string& code, const std::string& message) {
  const Error thrown(code == "timeout" ? ErrorCode::timeout : ErrorCode::peer_failed, message);
  return Keeper::has_lost_rank(world.get(),
                               code == "timeout" || code == "peer_failed" ? &thrown : nullptr);
}

}  // namespace

void bind_keeper(nb::module_& module) {
  nb::enum_<Keeper::Occasion>(module, "Occasion")
      .value("start", Keeper::Occasion::start)
      .value("newcomers", Keeper::Occasion::newcomers)
      .value("loss", Keeper::Occasion::loss);
  nb::class_<Keeper>(module, "Keeper")
      .def(nb::init())
      .def_static(
          "begin", [](PyCommunicator& world) { return Keeper::begin(world.get()); },
          nb::call_guard<WithoutGil>())
      .def_static("has_lost_rank", has_lost_rank, nb::call_guard<WithoutGil>())
      .def_static("have_all_finished", have_all_finished)
      .def("count_step", &Keeper::count_step)
      .def("check_last_step_stands", &Keeper::check_last_step_stands)
      .def("is_behind", &Keeper::is_behind)
      .def("keep", keep)
      .def("parts", views_of_parts)
      .def("regroup", regroup_and_hand_over);
}

}  // namespace hocket::python
