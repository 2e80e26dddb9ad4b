// The members of Communicator that move data. Every argument is converted here and not by nanobind,
// so that a collective which is refused for it still takes its number.

#include "calls.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <array>
#include <string>

#include "functions.hpp"
#include "receiving.hpp"

namespace hocket::python {

namespace {

using namespace nb::literals;
using detail::Manner;
using detail::TransferInvocation;
using detail::Verb;
using Use = Buffers::Use;

bool has_function(const Collective& call) {
  return call.op && !nb::isinstance<nb::str>(call.op) && PyCallable_Check(call.op.ptr()) != 0;
}

detail::Invocation marshal(const Collective& call, int rank, Buffers& buffers) {
  const Verb verb = call.verb;
  detail::Invocation made{.verb = verb,
                          .root = call.root ? to_int(call.root, "root") : 0,
                          .op = call.op && !has_function(call) ? to_op(call.op) : ReduceOp::sum};
  const bool is_root = !call.root || rank == made.root;
  const auto at_root = [&](Use use) { return is_root ? use : Use::ignored; };
  if (verb == Verb::broadcast) {
    made.out = is_root ? buffers.source(call.input, "data")
                       : buffers.one(call.input, "data", Use::written);
  } else if (has_one_part(verb) && (!call.out || call.out.is_none())) {
    made.out = buffers.one(call.input, "data", is_root ? Use::written : Use::read);
  } else if (has_one_part(verb)) {
    made.in = buffers.one(call.input, "data", Use::read);
    made.out = buffers.one(call.out, "out", at_root(Use::written));
    made.is_out_of_place = true;
  } else if (verb == Verb::gather || verb == Verb::all_gather) {
    made.in = buffers.one(call.input, "input", Use::read);
    made.out = buffers.per_rank(call.out, "out", at_root(Use::written));
  } else if (verb != Verb::barrier) {
    made.in = buffers.per_rank(call.input, "input", at_root(Use::read));
    made.out = verb == Verb::all_to_all ? buffers.per_rank(call.out, "out", Use::written)
                                        : buffers.one(call.out, "out", Use::written);
  }
  return made;
}

TransferInvocation marshal(Verb verb, nb::handle data, nb::handle peer, nb::handle tag,
                           Buffers& buffers) {
  const bool is_send = verb == Verb::send;
  return {verb,
          is_send ? buffers.one(data, "input", Use::read) : buffers.one(data, "out", Use::written),
          to_int(peer, is_send ? "to" : "source"), to_int(tag, "tag")};
}

PyRequest start(PyCommunicator& self, Verb verb, nb::handle data, nb::handle peer, nb::handle tag,
                Manner manner) {
  PyRequest request = self.new_request();
  const TransferInvocation transfer = marshal(verb, data, peer, tag, request.buffers());
  request.start([&] {
    const bool may_linger = manner.wait > Duration();
    if (const std::optional<Status> status = may_linger || verb == Verb::send
                                                 ? detail::try_to_pass(self.get(), transfer)
                                                 : std::nullopt) {
      request.set_status(*status);
      return Request();
    }
    return detail::enter(self.get(), {&transfer, 1}, manner);
  });
  return request;
}

/// The last `private_count` have private tags.
PyRequest start_batch(PyCommunicator& self, nb::handle batch, std::size_t private_count,
                      Manner manner) {
  const nb::module_ messages = nb::module_::import_("hocket._messages");
  const nb::object send = messages.attr("Send");
  const nb::object recv = messages.attr("Recv");
  PyRequest request = self.new_request();
  std::vector<TransferInvocation> transfers;
  for (const nb::handle each : batch) {
    if (!each.type().is(send) && !each.type().is(recv)) {
      refuse("a transfer is " + type_name_of(each) + ", expected hocket.Send or hocket.Recv",
             PyExc_TypeError);
    }
    transfers.push_back(marshal(each.type().is(send) ? Verb::send : Verb::recv, each[0], each[1],
                                each[2], request.buffers()));
  }
  for (TransferInvocation& transfer :
       std::span(transfers).last(std::min(private_count, transfers.size()))) {
    transfer.has_private_tag = true;
  }
  request.start([&] { return detail::enter(self.get(), transfers, manner); });
  return request;
}

[[gnu::noinline]] PyRequest start_by_function(PyCommunicator& self, const Collective& call,
                                              Manner manner) {
  PyRequest request = self.new_request();
  ReduceFunction function;
  detail::Invocation invocation = self.prepare(call.verb, [&] {
    const detail::Invocation made = marshal(call, self.get().rank(), request.buffers());
    const bool is_of_parts = call.verb == Verb::reduce_scatter;
    function =
        to_function(call.op, is_of_parts ? call.out : call.input, is_of_parts, request.buffers());
    return made;
  });
  invocation.function = &function;
  request.start([&] { return detail::enter(self.get(), invocation, manner); });
  if (!request.has_succeeded()) {
    // So that exit finishes it while there still is an interpreter.
    request.on_complete(nb::cpp_function([](nb::handle) {}, "error"_a.none()));
  }
  return request;
}

nb::object probe(PyCommunicator& self, nb::handle source, nb::handle tag) {
  const TransferInvocation wanted{Verb::probe, {}, to_int(source, "source"), to_int(tag, "tag")};
  PyRequest request = self.new_request();
  request.start([&] { return detail::enter(self.get(), {&wanted, 1}, {between_signal_checks}); });
  try {
    return to_python(request.wait());
  } catch (const nb::python_error&) {
    request.cancel();
    throw;
  }
}

nb::object try_probe(PyCommunicator& self, nb::handle source, nb::handle tag) {
  const int from = to_int(source, "source");
  const int label = to_int(tag, "tag");
  const std::optional<Status> status = (WithoutGil(), self.get().try_probe(from, label));
  return status ? to_python(*status) : nb::none();
}

/// Defines `name` and `name_async` from `starter(self, manner, arguments...)`.
template <class... Handles>
void define(CommunicatorClass& type, const std::string& name, auto starter, const char* doc,
            const auto&... names) {
  if (name != "recv") {
    type.def(
        name.c_str(),
        [=](PyCommunicator& self, Handles... arguments) {
          starter(self, Manner{between_signal_checks}, arguments...).wait();
        },
        names..., doc);
  } else if constexpr (sizeof...(Handles) > 0) {
    type.def(
        name.c_str(),
        [=](PyCommunicator& self, Handles... arguments) {
          PyRequest request = starter(self, Manner{between_signal_checks}, arguments...);
          return finish_receive(self, request, std::array{arguments...}.front());
        },
        names..., doc);
  }
  type.def((name + "_async").c_str(),
           [=](PyCommunicator& self, Handles... arguments) {
             return starter(self, Manner(), arguments...);
           },
           names...,
           ("Starts `" + name + "`. Leave its buffers alone until the request completes.").c_str());
}

}  // namespace

ReduceOp to_op(nb::handle op) {
  static const nb::handle parsed = nb::dict().release();
  if (!nb::isinstance<nb::str>(op)) {
    refuse("`op` is " + type_name_of(op) + R"(, expected a name such as "sum", or a function)",
           PyExc_TypeError);
  }
  if (PyObject* number = PyDict_GetItem(parsed.ptr(), op.ptr())) [[likely]] {
    return static_cast<ReduceOp>(PyLong_AsLong(number));
  }
  const ReduceOp result = parse_reduce_op(nb::cast<std::string_view>(op));
  parsed[op] = static_cast<int>(result);
  return result;
}

PyRequest start(PyCommunicator& self, const Collective& call, Manner manner) {
  if (has_function(call)) [[unlikely]] {
    return start_by_function(self, call, manner);
  }
  PyRequest request = self.new_request();
  const detail::Invocation invocation =
      self.prepare(call.verb, [&] { return marshal(call, self.get().rank(), request.buffers()); });
  request.start([&] { return detail::enter(self.get(), invocation, manner); });
  return request;
}

void bind_calls(CommunicatorClass& communicator) {
  using H = nb::handle;
  using Self = PyCommunicator;
  const auto data = "data"_a.none();
  const auto input = "input"_a.none();
  const auto out = "out"_a.none();
  const auto root = "root"_a.none();
  const auto op = "op"_a.none() = "sum";
  const auto tag = "tag"_a.none() = 0;
  const auto optional_out = "out"_a = nb::none();

  const auto scanning = [](Verb verb) {
    return [=](Self& self, Manner manner, H values, H how) {
      return start(self, {verb, values, {}, {}, how}, manner);
    };
  };
  const auto rooted = [](Verb verb) {
    return [=](Self& self, Manner manner, H from, H into, H rank) {
      return start(self, {verb, from, into, rank}, manner);
    };
  };
  const auto unrooted = [](Verb verb) {
    return [=](Self& self, Manner manner, H from, H into) {
      return start(self, {verb, from, into}, manner);
    };
  };
  const auto transferring = [](Verb verb) {
    return [=](Self& self, Manner manner, H values, H peer, H label) {
      return start(self, verb, values, peer, label, manner);
    };
  };

  define<H, H, H>(
      communicator, "all_reduce",
      [](Self& self, Manner manner, H values, H how, H into) {
        return start(self, {Verb::all_reduce, values, into, {}, how}, manner);
      },
      "Replaces `data`, or else `out`, with the reduction over all ranks.", data, op, nb::kw_only(),
      optional_out);
  define<H, H, H, H>(
      communicator, "reduce",
      [](Self& self, Manner manner, H values, H rank, H how, H into) {
        return start(self, {Verb::reduce, values, into, rank, how}, manner);
      },
      "Replaces `data`, or else `out`, on `root` with the reduction over all ranks.", data, root,
      op, nb::kw_only(), optional_out);
  define<H, H>(communicator, "scan", scanning(Verb::scan),
               "Replaces `data` on rank i with the reduction over ranks 0 to i.", data, op);
  define<H, H>(communicator, "exclusive_scan", scanning(Verb::exclusive_scan),
               "Like `scan`, over ranks 0 to i - 1. Rank 0 gets the identity of `op`.", data, op);
  define<H, H>(
      communicator, "broadcast",
      [](Self& self, Manner manner, H values, H rank) {
        return start(self, {Verb::broadcast, values, {}, rank}, manner);
      },
      "Copies `data` from `root` to every rank.", data, root);
  define<H, H, H>(communicator, "gather", rooted(Verb::gather),
                  "Copies rank i's `input` to part i of the root's `out`.", input, out, root);
  define<H, H, H>(communicator, "scatter", rooted(Verb::scatter),
                  "Copies part i of the root's `input` to rank i's `out`.", input, out, root);
  define<H, H>(communicator, "all_gather", unrooted(Verb::all_gather),
               "Copies rank i's `input` to part i of every rank's `out`.", input, out);
  define<H, H, H>(
      communicator, "reduce_scatter",
      [](Self& self, Manner manner, H from, H into, H how) {
        return start(self, {Verb::reduce_scatter, from, into, {}, how}, manner);
      },
      "Reduces part i of every rank's `input` into rank i's `out`.", input, out, op);
  define<H, H>(communicator, "all_to_all", unrooted(Verb::all_to_all),
               "Copies part j of rank i's `input` to part i of rank j's `out`.", input, out);
  define<>(
      communicator, "barrier",
      [](Self& self, Manner manner) { return start(self, {Verb::barrier}, manner); },
      "Returns once every rank has called it.");
  define<H, H, H>(communicator, "send", transferring(Verb::send),
                  "Sends `input` to rank `to`. More than 64 KiB may wait for its receive.", input,
                  "to"_a.none(), tag);
  define<H, H, H>(communicator, "recv", transferring(Verb::recv),
                  "Receives the oldest message from `source` with `tag`, and returns its Status.",
                  out, "source"_a.none(), tag);
  define<H>(
      communicator, "batch",
      [](Self& self, Manner manner, H batch) { return start_batch(self, batch, 0, manner); },
      "Starts some `Send` and `Recv` together, so that their order cannot deadlock, and waits for "
      "all.",
      "transfers"_a);

  communicator
      .def("probe", probe, "source"_a.none() = any_source, tag,
           "Waits for the message that `recv` would take, leaves it there, and returns its Status.")
      .def("try_probe", try_probe, "source"_a.none() = any_source, tag,
           "Like `probe`, but returns None if no such message has come yet.")
      .def(
          "_start",
          [](Self& self, Verb verb, H from, H into, H rank, H how, double seconds,
             std::uint64_t follows) {
            const auto given = [](H argument) { return argument.is_none() ? H() : argument; };
            const auto wait =
                std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
            return start(self, {verb, from, into, given(rank), given(how)},
                         {std::min(wait, between_signal_checks), follows});
          },
          "verb"_a, input, out, root, "op"_a.none(), "wait"_a, "follows"_a)
      .def(
          "_start_pickled",
          [](Self& self, Verb verb, H from, H into, H rank) {
            return start(self, {verb, from, into, rank.is_none() ? H() : rank},
                         {.wait = between_signal_checks, .is_pickled = true});
          },
          "verb"_a, input, out, root)
      .def("_start_batch",
           [](Self& self, H batch, std::size_t private_count) {
             return start_batch(self, batch, private_count, {between_signal_checks});
           })
      .def("_start_batch_async",
           [](Self& self, H batch, std::size_t private_count) {
             return start_batch(self, batch, private_count, {});
           })
      .def("_finish_receive", finish_receive)
      .def("_count_refused", &Self::count_refused);
}

}  // namespace hocket::python
