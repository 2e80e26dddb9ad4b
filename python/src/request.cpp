#include "request.hpp"

#include <algorithm>
#include <cmath>

namespace hocket::python {

namespace {

using namespace nb::literals;

thread_local int callback_depth = 0;
int pending_callbacks = 0;  // Under the GIL.

/// A `cudaStream_t` as a number, or an object that has one. The default stream is 0 on every GPU,
/// so the number alone does not say which is meant.
cuda::Stream to_stream(nb::handle stream, int device, Device otherwise) {
  if (device < 0) {
    device = nb::cast<int>(nb::getattr(stream, "device_index", nb::int_(-1)));  // As in torch.
  }
  nb::object number = nb::getattr(stream, "cuda_stream", nb::borrow(stream));
  if (nb::hasattr(number, "__cuda_stream__")) {
    number = number.attr("__cuda_stream__")()[1];
  }
  std::uintptr_t address = 0;
  if (!nb::try_cast(number, address)) {
    refuse("`stream` is " + type_name_of(stream) + ", expected a CUDA stream or its address",
           PyExc_TypeError);
  }
  return cuda::Stream::wrap(reinterpret_cast<CUstream_st*>(address),
                            device < 0 ? otherwise : Device(DeviceType::cuda, device));
}

/// `kept` holds them, whatever another thread does to the caller's list.
std::vector<PyRequest*> requests_in(const nb::list& kept) {
  std::vector<PyRequest*> requests;
  for (const nb::handle each : kept) {
    if (!nb::isinstance<PyRequest>(each)) {
      refuse("a request is " + type_name_of(each) + ", expected hocket.Request", PyExc_TypeError);
    }
    requests.push_back(nb::inst_ptr<PyRequest>(each));
  }
  return requests;
}

}  // namespace

bool PyRequest::is_calling_back() { return callback_depth > 0; }

bool PyRequest::has_callbacks() { return pending_callbacks > 0; }

// Freeing an array can run any code, and another thread meanwhile.
void PyRequest::Loan::release() {
  if (std::exchange(has_buffers, false)) {
    buffers.reset();
  }
}

void PyRequest::Loan::settle() {
  const char* moved = has_buffers ? buffers->find_moved() : nullptr;
  release();
  if (moved != nullptr) {
    const std::string reason = std::string("the storage of `") + moved +
                               "` was moved or resized before its call had been waited for";
    breach.emplace(ErrorCode::aborted, "hocket: " + reason);
    const WithoutGil unlocked;
    detail::give_up(request, Error(ErrorCode::aborted, reason));
  }
}

PyRequest::~PyRequest() {
  if (!doubts_) {
    return;
  }
  if (has_ended_) {
    let_go();
    return;
  }
  // Once the interpreter has ended, the memory must stay for the work that exit waits for.
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): to end is better than to free it.
  const auto* const keeper = new std::shared_ptr(loan_);
  const WithoutGil unlocked;
  try {
    request().on_complete([keeper, loan = loan_] {
      while_python_lives([&] {
        loan->settle();
        delete keeper;
      });
    });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a forked child's copy never ends.
  }
}

bool PyRequest::cancel() {
  const bool is_cancelled = (WithoutGil(), request().cancel());
  if (is_cancelled && detail::has_ended(request())) {
    loan_->settle();
  }
  return is_cancelled;
}

void PyRequest::give_up() {
  const WithoutGil unlocked;
  ++*doubts_;
  request().on_complete([doubts = doubts_] { --*doubts; });
}

void PyRequest::heed_signals() {
  if (PyErr_CheckSignals() != 0) {
    nb::python_error raised;
    give_up();
    throw raised;  // NOLINT(misc-throw-by-value-catch-by-reference)
  }
}

bool PyRequest::wait_for(Duration limit) {
  for (const Duration began = has_ended_ ? Duration() : detail::time_awake(); !has_ended_;) {
    const Duration left = limit - (detail::time_awake() - began);
    bool has_ended = false;
    try {
      const WithoutGil unlocked;
      has_ended = request().wait_for(std::min(left, between_signal_checks));
    } catch (const Error&) {
      if (detail::has_ended(request())) {
        loan_->settle();
      }
      throw;
    }
    has_ended_ = has_ended_ || has_ended;
    if (!has_ended) {
      heed_signals();
    }
    if (!has_ended && left <= between_signal_checks) {
      return false;
    }
  }
  loan_->settle();
  if (loan_->breach) {
    throw Error(*loan_->breach);
  }
  return has_succeeded() || (WithoutGil(), request().wait_for({}));
}

Status PyRequest::wait() {
  wait_for(Duration::max());
  return status_ ? *status_ : request().wait();
}

std::size_t PyRequest::wait_any(nb::handle requests) {
  const nb::list kept(requests);
  const std::vector<PyRequest*> all = requests_in(kept);
  std::vector<Request*> natives(all.size());
  std::ranges::transform(all, natives.begin(), [](PyRequest* each) { return &each->request(); });
  std::optional<std::size_t> index;
  while (!(index = (WithoutGil(), wait_any_for(natives, between_signal_checks)))) {
    if (PyErr_CheckSignals() != 0) {
      nb::python_error raised;
      std::ranges::for_each(all, &PyRequest::give_up);
      throw raised;  // NOLINT(misc-throw-by-value-catch-by-reference)
    }
  }
  all[*index]->wait();
  return *index;
}

void PyRequest::wait_all(nb::handle requests) {
  const nb::list kept(requests);
  std::exception_ptr first_error;
  for (PyRequest* each : requests_in(kept)) {
    try {
      if (!detail::is_cancelled(each->request())) {
        each->wait();
      }
    } catch (const Error&) {
      if (!first_error && !detail::is_cancelled(each->request())) {
        first_error = std::current_exception();
      }
    }
  }
  if (first_error) {
    std::rethrow_exception(first_error);
  }
}

bool PyRequest::is_completed() {
  if (!has_ended_) {
    const bool has_ended = (WithoutGil(), request().is_completed());
    has_ended_ = has_ended_ || has_ended;
  }
  if (has_ended_) {
    loan_->settle();
  }
  return has_ended_;
}

bool PyRequest::await_launch(Duration limit) {
  const bool is_launched = (WithoutGil(), detail::await_launch(request(), limit));
  if (!is_launched) {
    heed_signals();
  }
  return is_launched;
}

bool PyRequest::wait_on(nb::handle stream, int device, bool or_wait) {
  const cuda::Stream waiter = to_stream(stream, device, gpu_);
  while (!await_launch(between_signal_checks)) {
  }
  const bool is_ordered = (WithoutGil(), request().try_wait_on(waiter));
  if (is_ordered && loan_->has_buffers) {
    buffers().note_waiting_stream();
  }
  return is_ordered || (or_wait && wait_for(Duration::max()));
}

void PyRequest::on_complete(nb::handle callback) {
  callback.inc_ref();
  ++pending_callbacks;
  const WithoutGil unlocked;
  request().on_complete([callback, loan = loan_](const Error* error) {
    while_python_lives([&] {
      const nb::object once = nb::steal(callback);
      ++callback_depth;
      try {
        loan->settle();
        error = loan->breach ? &*loan->breach : error;
        once(error != nullptr ? to_exception(*error) : nb::none());
      } catch (nb::python_error& raised) {
        // Ctrl-C is meant for the program, whose thread this may be.
        raised.matches(PyExc_KeyboardInterrupt) ? PyErr_SetInterrupt()
                                                : raised.discard_as_unraisable(once);
      }
      --callback_depth;
      --pending_callbacks;
    });
  });
}

void PyRequest::set_timeout(nb::handle timeout) {
  std::optional<Duration> own;
  if (double seconds = 0; !timeout.is_none()) {
    own = nb::try_cast(timeout, seconds) && seconds == HUGE_VAL ? Duration::max()
                                                                : to_duration(timeout, "timeout");
  }
  const WithoutGil unlocked;
  request().set_timeout(own);
}

nb::object to_python(Status status) {
  static PyObject* const type =
      nb::object(nb::module_::import_("hocket._messages").attr("Status")).release().ptr();
  static PyObject* const make =
      nb::object(nb::handle(reinterpret_cast<PyObject*>(&PyTuple_Type)).attr("__new__"))
          .release()
          .ptr();
  static PyObject* const size = PyUnicode_InternFromString("size");
  nb::object made = nb::handle(make)(nb::handle(type), nb::make_tuple(status.source, status.tag));
  if (status.size > 0) {
    nb::setattr(made, size, nb::int_(status.size));
  }
  return made;
}

void bind_requests(nb::module_& module) {
  module.def("seconds_awake",
             [] { return std::chrono::duration<double>(detail::time_awake()).count(); });
  module.def(
      "wait_any", &PyRequest::wait_any, "requests"_a,
      "Blocks until one has ended, and returns its index or raises its error. It passes over "
      "those that it has given before and those that were cancelled.");
  module.def(
      "wait_all", &PyRequest::wait_all, "requests"_a,
      "Blocks until all have ended, and raises the first error of one that was not cancelled.");
  nb::class_<PyRequest>(
      module, "Request",
      "An operation under way. It makes progress whether or not anyone waits, and "
      "keeps its buffers alive if it is dropped.")
      .def(
          "wait", [](PyRequest& self) { return to_python(self.wait()); },
          "Blocks until the operation completes, and raises its error. Returns a receive's Status.")
      .def(
          "wait_for",
          [](PyRequest& self, nb::handle limit) {
            return self.wait_for(to_duration(limit, "limit"));
          },
          "limit"_a,
          "Like `wait`, but returns False if `limit` passes first. The operation goes on.")
      .def(
          "wait_on",
          [](PyRequest& self, nb::handle stream, int device) {
            self.wait_on(stream, device, true);
          },
          "stream"_a, "device"_a = -1,
          "Makes a CUDA stream wait for the operation. Unless NCCL carries it, this is `wait`. "
          "`device` is the stream's GPU, by default the one that it names or else the operation's.")
      .def(
          "try_wait_on",
          [](PyRequest& self, nb::handle stream, int device) {
            return self.wait_on(stream, device, false);
          },
          "stream"_a, "device"_a = -1,
          "Like `wait_on`, but returns False where that would be `wait`.")
      .def("is_completed", &PyRequest::is_completed,
           "Whether the operation has ended, well or badly.")
      .def("cancel", &PyRequest::cancel,
           "Withdraws a receive that no message has matched, and says whether it could.")
      .def("set_timeout", &PyRequest::set_timeout, "timeout"_a.none(),
           "From now on the operation has this timeout, or with None the group's again.")
      .def("_finish", [](PyRequest& self) { self.wait(); })
      .def("_await_launch",
           [](PyRequest& self, nb::handle limit) {
             return self.await_launch(to_duration(limit, "limit"));
           })
      .def("_is_staged", &PyRequest::is_staged)
      .def("_on_complete", &PyRequest::on_complete)
      .def("_give_up", &PyRequest::give_up)
      .def("_let_go", &PyRequest::let_go);
}

}  // namespace hocket::python
