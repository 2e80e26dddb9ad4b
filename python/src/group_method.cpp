// Takes the usual form of a call on torch's ProcessGroup straight to the library. Finding out in
// Python that nothing about it is unusual would take several times as long as the call itself.

#include <optional>

#include "calls.hpp"

namespace hocket::python {

namespace {

using detail::Verb;

nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

bool is_true(nb::handle value) { return static_cast<bool>(nb::bool_(value)); }

/// `torch` is hocket._torch.usual, which says what each of these is.
class GroupMethod {
 public:
  GroupMethod(Verb verb, nb::handle options_type, nb::handle torch)
      : verb_(verb), options_type_(nb::borrow(options_type)), torch_(nb::borrow(torch)) {}

  /// Null, having done nothing, unless the call is usual.
  [[nodiscard]] nb::object try_to_run(nb::handle group, const nb::args& values) const {
    const std::optional<Collective> tensors = tensors_in(values);
    PyCommunicator* communicator = tensors ? free_communicator_of(group) : nullptr;
    if (communicator == nullptr) {
      return {};
    }
    const nb::handle options = values[values.size() - 1];
    const nb::object op = reduces(verb_) ? op_in(options) : nb::object();
    if ((reduces(verb_) && !op) || !asks_for_nothing_more(options)) {
      return {};
    }
    const nb::object root = has_root_ ? nb::getattr(options, root_rank_) : nb::object();
    const bool is_async = is_true(options.attr(async_op_));
    nb::setattr(group, sequence_, group.attr(sequence_) + nb::int_(1));
    if (tensors->out) {
      increment_version_(nb::make_tuple(tensors->out));
    }
    PyRequest request =
        start(*communicator, {verb_, tensors->input, tensors->out, root, op}, {wait(is_async)});
    // torch's functions show a blocking call's Work to nobody, and one is slow to make.
    if (!is_async && request.has_succeeded() && torchs_globals_.is(PyEval_GetGlobals())) {
      return unseen_;
    }
    nb::list requests;
    if (!request.has_succeeded()) {
      requests.append(std::move(request));
    }
    nb::list outputs;
    outputs.append(tensors->out ? tensors->out : tensors->input);
    return work_(group, title_, requests, outputs);
  }

  [[noreturn]] void raise(const Error& error) const {
    const nb::object translated = torch_.attr("translate")(to_exception(error));
    PyErr_SetObject(translated.type().ptr(), translated.ptr());
    throw nb::python_error();
  }

 private:
  [[nodiscard]] bool is_dense(nb::handle tensor) const {
    return (tensor.type().is(tensor_type_) || tensor.type().is(parameter_type_)) &&
           tensor.attr(is_cpu_).is(Py_True) && tensor.attr(layout_).is(strided_);
  }

  /// `([tensor], options)` in place, or else `(output, input, options)`.
  [[nodiscard]] std::optional<Collective> tensors_in(const nb::args& values) const {
    const std::size_t count = has_one_part(verb_) ? 1 : 2;
    if (values.size() != count + 1 || !values[count].type().is(options_type_)) {
      return std::nullopt;
    }
    if (count == 2) {
      const Collective apart{verb_, values[1], values[0]};
      return is_dense(apart.input) && is_dense(apart.out) ? std::optional(apart) : std::nullopt;
    }
    const nb::handle list = values[0];
    if (!PyList_CheckExact(list.ptr()) || PyList_Size(list.ptr()) != 1) {
      return std::nullopt;
    }
    const Collective in_place{verb_, PyList_GetItem(list.ptr(), 0)};
    return is_dense(in_place.input) ? std::optional(in_place) : std::nullopt;
  }

  /// Null if anything has to see the call, or to follow it.
  [[nodiscard]] PyCommunicator* free_communicator_of(nb::handle group) const {
    for (const nb::handle name : group_states_) {
      if (const nb::object state = group.attr(name); !state.is_none() && is_true(state)) {
        return nullptr;
      }
    }
    for (const nb::handle is_watching : watchers_) {
      if (is_true(is_watching())) {
        return nullptr;
      }
    }
    PyCommunicator* communicator = nullptr;
    return !is_true(context_.attr(follows_)) &&
                   nb::try_cast(group.attr(communicator_), communicator)
               ? communicator
               : nullptr;
  }

  [[nodiscard]] nb::object op_in(nb::handle options) const {
    const nb::int_ kind(nb::hash(options.attr(reduce_op_)));
    return nb::borrow(PyDict_GetItem(op_names_.ptr(), kind.ptr()));
  }

  [[nodiscard]] bool asks_for_nothing_more(nb::handle options) const {
    return options.attr(timeout_) <= no_time_ &&
           !(has_root_ && is_true(options.attr(root_tensor_))) &&
           (!has_config_ || options.attr(config_).is_none());
  }

  /// DDP's buckets often end within the head start, and then need no helper or callback.
  [[nodiscard]] Duration wait(bool is_async) const {
    if (!is_async) {
      return between_signal_checks;
    }
    const bool is_bucket = verb_ == Verb::all_reduce && nb::cast<int>(backward_pass_id_()) >= 0;
    return is_bucket ? head_start_ : Duration();
  }

  Verb verb_;
  nb::object options_type_;
  nb::object torch_;
  nb::object title_ = nb::cast(verb_).attr("name");
  nb::object tensor_type_ = torch_.attr("TENSOR");
  nb::object parameter_type_ = torch_.attr("PARAMETER");
  nb::object strided_ = torch_.attr("STRIDED");
  nb::object increment_version_ = torch_.attr("INCREMENT_VERSION");
  nb::object torchs_globals_ = torch_.attr("TORCHS_GLOBALS");
  nb::tuple group_states_ = torch_.attr("GROUP_STATES");
  nb::tuple watchers_ = torch_.attr("WATCHERS");
  nb::object context_ = torch_.attr("context");
  nb::object backward_pass_id_ = torch_.attr("backward_pass_id");
  nb::object op_names_ = torch_.attr("OP_NAMES");
  nb::object no_time_ = torch_.attr("NO_TIME");
  nb::object work_ = torch_.attr("Work");
  nb::object unseen_ = torch_.attr("UNSEEN");
  Duration head_start_ = to_duration(torch_.attr("HEAD_START"), "HEAD_START");
  bool has_config_ = nb::hasattr(options_type_, "config");
  bool has_root_ = nb::hasattr(options_type_, "rootRank");

  nb::handle is_cpu_ = interned("is_cpu");
  nb::handle layout_ = interned("layout");
  nb::handle follows_ = interned("follows");
  nb::handle communicator_ = interned("communicator");
  nb::handle sequence_ = interned("sequence");
  nb::handle reduce_op_ = interned("reduceOp");
  nb::handle root_rank_ = interned("rootRank");
  nb::handle root_tensor_ = interned("rootTensor");
  nb::handle timeout_ = interned("timeout");
  nb::handle async_op_ = interned("asyncOp");
  nb::handle config_ = interned("config");
};

}  // namespace

void bind_group_methods(nb::module_& module) {
  module.def("make_group_method", [](Verb verb, nb::handle options_type, nb::handle torch,
                                     const nb::object& general) {
    const nb::str name(general.attr("__name__"));
    return nb::cpp_function(
        [usual = GroupMethod(verb, options_type, torch), general](
            nb::handle group, const nb::args& values, const nb::kwargs& named) {
          try {
            if (nb::object work = named.empty() ? usual.try_to_run(group, values) : nb::object()) {
              return work;
            }
          } catch (const Error& error) {
            usual.raise(error);
          }
          return general(group, *values, **named);
        },
        nb::is_method(), nb::name(name.c_str()));
  });
}

}  // namespace hocket::python
