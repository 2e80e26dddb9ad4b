#include "receiving.hpp"

namespace hocket::python {

namespace {

/// For a message that is on its way, so that Ctrl-C still takes less than a second.
constexpr Duration grace_for_arrival = std::chrono::milliseconds(600);

bool try_to_put_back(PyCommunicator& group, PyRequest& request, nb::handle out) {
  try {
    if (!request.wait_for(grace_for_arrival)) {
      return false;
    }
    const Status status = request.wait();
    Buffers buffers;
    const detail::TransferInvocation send{detail::Verb::send, buffers.received(out), status.source,
                                          status.tag};
    if (buffers.stream()) {
      return false;
    }
    const WithoutGil unlocked;
    detail::put_back(group.get(), send);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

nb::object finish_receive(PyCommunicator& group, PyRequest& request, nb::handle out) {
  try {
    nb::object status = to_python(request.wait());
    check_signals();  // Python would raise on our return, and the caller take the call for undone.
    return status;
  } catch (const nb::python_error&) {
    if (!request.cancel() && !try_to_put_back(group, request, out)) {
      const WithoutGil unlocked;
      detail::give_up(group.get(),
                      Error(ErrorCode::aborted, "recv was interrupted in the middle of a message"));
    }
    throw;
  }
}

}  // namespace hocket::python
