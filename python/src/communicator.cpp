// The members of Communicator that make, change and end groups.

#include "communicator.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <unordered_set>

#include "tensor.hpp"

namespace hocket::python {

namespace {

using namespace nb::literals;
using detail::Verb;

constexpr Duration grace_for_doubtful_work = std::chrono::seconds(1);

/// Under the GIL.
std::unordered_set<PyCommunicator*>& open_communicators() {
  static auto& all = *new std::unordered_set<PyCommunicator*>;
  return all;
}

/// These have no request to leave behind, so Ctrl-C aborts the group.
template <class Result>
Result run_collectively(PyCommunicator& self, const std::function<Result()>& action) {
  std::optional<Result> result;
  run_interruptibly([&] { result = action(); }, [&] { self.get().abort(); });
  return std::move(*result);
}

nb::object split(PyCommunicator& self, nb::handle color, nb::handle key) {
  const auto own = self.prepare(
      Verb::split, [&] { return std::pair(to_int(color, "color"), to_int(key, "key")); });
  return PyCommunicator::make(run_collectively<Communicator>(
      self, [&] { return self.get().split(own.first, own.second); }));
}

PyTensor shared_empty(PyCommunicator& self, nb::handle shape, nb::handle dtype) {
  Sizes sizes(1);
  const DType type = self.prepare(Verb::shared_empty, [&] {
    if (!nb::try_cast(shape, sizes.front()) && !nb::try_cast(shape, sizes)) {
      refuse("`sizes` is " + type_name_of(shape) + ", expected integers", PyExc_TypeError);
    }
    return to_dtype(dtype);
  });
  return {run_collectively<Tensor>(self, [&] { return self.get().shared_empty(sizes, type); })};
}

nb::object regroup_by(PyCommunicator& self, const std::function<Communicator()>& change) {
  std::optional<Communicator> next;
  const auto give_up = [&] {
    try {
      self.get().abort();
      self.get().close();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the caller hears of Ctrl-C instead.
    }
  };
  run_interruptibly([&] { next = change(); }, give_up);
  return PyCommunicator::make(std::move(*next));
}

template <Communicator (Communicator::*change)()>
nb::object regroup(PyCommunicator& self) {
  return regroup_by(self, [&] { return (self.get().*change)(); });
}

int newcomers(PyCommunicator& self) {
  const auto count = std::make_shared<int>();
  PyRequest request = self.new_request();
  request.start([&] { return detail::count_newcomers(self.get(), count); });
  request.wait();
  return *count;
}

}  // namespace

nb::object PyCommunicator::make(Communicator communicator) {
  return nb::cast(new PyCommunicator(std::move(communicator)), nb::rv_policy::take_ownership);
}

PyCommunicator::PyCommunicator(Communicator communicator)
    : communicator_(std::move(communicator)), owner_(getpid()) {
  open_communicators().insert(this);
}

PyCommunicator::~PyCommunicator() {
  const bool is_open = open_communicators().erase(this) > 0 && getpid() == owner_;
  if (has_left_python()) {
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): a destructor has no way out.
    static auto& until_exit = *new std::vector<Communicator>;
    until_exit.push_back(std::move(*communicator_));
    return;
  }
  const WithoutGil unlocked;
  if (is_open && *doubts_ > 0) {
    communicator_->abort();
  }
  if (is_open && !PyRequest::is_calling_back()) {
    detail::drop(std::move(*communicator_));
  }
  communicator_.reset();
}

void PyCommunicator::count_refused(Verb verb) {
  const WithoutGil unlocked;
  detail::count_refused(get(), verb);
}

void PyCommunicator::close(bool is_failing) {
  if (getpid() != owner_) {
    return;  // A forked child leaves its parent's groups alone.
  }
  open_communicators().erase(this);
  if (PyRequest::is_calling_back()) {
    const WithoutGil unlocked;
    get().close();
    return;
  }
  run_interruptibly([&] { get().close(); }, [&] { get().abort(); },
                    [&](Duration waited) {
                      if ((is_failing || *doubts_ > 0) && waited >= grace_for_doubtful_work) {
                        const WithoutGil unlocked;
                        get().abort();
                      }
                    });
}

std::vector<nb::object> PyCommunicator::all_open() {
  std::vector<nb::object> all;
  for (PyCommunicator* each : open_communicators()) {
    if (each->owner_ == getpid()) {
      all.push_back(nb::find(each));
    }
  }
  return all;
}

// Only exit itself knows the status, and so whether to wait. But callbacks need the interpreter.
void PyCommunicator::prepare_for_exit(bool is_failing) {
  const std::vector<nb::object> open = all_open();
  const auto for_each_open = [&](const auto& action) {
    for (const nb::object& each : open) {
      action(*nb::inst_ptr<PyCommunicator>(each));
    }
  };
  for_each_open([](PyCommunicator& each) {
    if (*each.doubts_ > 0) {
      const WithoutGil unlocked;
      detail::close_and_warn(each.get(), grace_for_doubtful_work);
    }
  });
  detail::finish_work_at_exit();
  if (PyRequest::has_callbacks()) {
    try {
      run_interruptibly([=] { detail::close_all_before_exit(is_failing ? 1 : 0); },
                        [&] { for_each_open([](PyCommunicator& each) { each.get().abort(); }); });
    } catch (const nb::python_error&) {  // NOLINT(bugprone-empty-catch): Ctrl-C has had its way.
    }
  }
  take_leave_of_python();
}

CommunicatorClass bind_groups(nb::module_& module) {
  using Self = PyCommunicator;
  module.def("prepare_for_exit", &Self::prepare_for_exit);
  module.def("close_all_before_exit", detail::close_all_before_exit, nb::call_guard<WithoutGil>());
  return CommunicatorClass(
             module, "Communicator", nb::is_weak_referenceable(),
             "A group of ranks, and the operations between them. Every rank must make "
             "the same collective calls in the same order.")
      .def_prop_ro(
          "rank", [](Self& self) { return self.get().rank(); },
          "This process's number in the group.")
      .def_prop_ro(
          "size", [](Self& self) { return self.get().size(); }, "How many ranks the group has.")
      .def_prop_ro(
          "local_rank", [](Self& self) { return self.get().local_rank(); },
          "Its number among the group's ranks on this host.")
      .def_prop_ro(
          "local_size", [](Self& self) { return self.get().local_size(); },
          "How many of the group's ranks are on this host.")
      .def_prop_ro(
          "host", [](Self& self) { return self.get().host(); },
          "This host's number, from 0 in the order of the hosts' lowest ranks.")
      .def("__repr__",
           [](Self& self) {
             return nb::str("<hocket.Communicator, rank {} of {}>")
                 .format(self.get().rank(), self.get().size());
           })
      .def("split", split, "color"_a.none(), "key"_a.none() = 0,
           "Collective. Ranks of one `color` form a group, ordered by `key` and then by rank.")
      .def(
          "subgroup",
          [](Self& self, const std::vector<int>& ranks) {
            Communicator made = (WithoutGil(), self.get().subgroup(ranks));
            return Self::make(std::move(made));
          },
          "ranks"_a, "A group of `ranks`, in that order. Only they call it.")
      .def(
          "set_timeout",
          [](Self& self, nb::handle timeout) {
            const Duration limit = to_duration(timeout, "timeout");
            const WithoutGil unlocked;
            self.get().set_timeout(limit);
          },
          "timeout"_a, "How long an operation may go without progress, on this rank.")
      .def(
          "abort", [](Self& self) { self.get().abort(); }, nb::call_guard<WithoutGil>(),
          "Fails every present and later call, here and then on the other ranks.")
      .def("shrink", regroup<&Communicator::shrink>,
           "Called by every survivor of a failure. Closes this group and returns theirs.")
      .def(
          "invitation", [](Self& self) { return self.get().invitation(); },
          nb::call_guard<WithoutGil>(), "One line of text that a newcomer uses as its init method.")
      .def("newcomers", newcomers, "Collective. How many processes wait to join.")
      .def("grow", regroup<&Communicator::grow>,
           "Collective. Closes this group, and returns one of its ranks followed by the newcomers.")
      .def(
          "close", [](Self& self) { self.close(false); },
          "Finishes pending work and leaves the group. Raises an error that no call has reported.")
      .def("_close", &Self::close)
      .def(
          "_give_up",
          [](Self& self, bool is_interrupted, const std::string& reason) {
            detail::give_up(self.get(),
                            Error(is_interrupted ? ErrorCode::aborted : ErrorCode::system, reason));
          },
          nb::call_guard<WithoutGil>())
      .def("_shared_empty", shared_empty, "sizes"_a.none(), "dtype"_a.none())
      .def(
          "_check_healthy", [](Self& self) { detail::check_healthy(self.get()); },
          nb::call_guard<WithoutGil>())
      .def("_work_for",
           [](Self& self, nb::handle seconds) {
             const Duration limit = to_duration(seconds, "seconds");
             const WithoutGil released;
             detail::work_for(self.get(), limit);
           })
      .def(
          "_handle", [](Self& self) { return detail::handle_of(self.get()); },
          nb::call_guard<WithoutGil>())
      .def("_configure",
           [](Self& self, std::int64_t epoch, const std::vector<std::string>& handles) {
             Communicator made = (WithoutGil(), detail::configure(self.get(), epoch, handles));
             return Self::make(std::move(made));
           })
      .def("_shrink_without",
           [](Self& self, std::vector<int> excluded) {
             nb::object next =
                 regroup_by(self, [&] { return detail::shrink_without(self.get(), excluded); });
             return nb::make_tuple(next, excluded);
           })
      .def("_make_twin", [](Self& self) {
        Communicator made = (WithoutGil(), detail::make_twin(self.get()));
        return Self::make(std::move(made));
      });
}

}  // namespace hocket::python
