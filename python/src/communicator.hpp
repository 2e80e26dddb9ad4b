#pragma once

#include <sys/types.h>

#include <hocket/communicator.hpp>
#include <memory>
#include <vector>

#include "request.hpp"

namespace hocket::python {

/// A communicator that ends in the ways that Python programs do.
class PyCommunicator {
 public:
  static nb::object make(Communicator communicator);
  explicit PyCommunicator(Communicator communicator);
  PyCommunicator(const PyCommunicator&) = delete;
  ~PyCommunicator();

  Communicator& get() { return *communicator_; }
  [[nodiscard]] PyRequest new_request() const { return PyRequest(doubts_); }

  /// Runs what may refuse a collective before the library sees it, so that it still takes a number.
  auto prepare(detail::Verb verb, const auto& action) {
    try {
      return action();
    } catch (...) {
      count_refused(verb);
      throw;
    }
  }
  void count_refused(detail::Verb verb);

  /// Finishes pending work. At Ctrl-C it aborts that instead, as it does after a moment if the
  /// program `is_failing` or has given up on any.
  void close(bool is_failing);
  /// Ends what needs the interpreter, and leaves the rest to the library's exit handler.
  static void prepare_for_exit(bool is_failing);

 private:
  /// Those of this process that have not been closed.
  static std::vector<nb::object> all_open();

  std::optional<Communicator> communicator_;
  std::shared_ptr<Doubts> doubts_ = std::make_shared<Doubts>(0);
  pid_t owner_;
};

using CommunicatorClass = nb::class_<PyCommunicator>;
CommunicatorClass bind_groups(nb::module_& module);
void bind_calls(CommunicatorClass& communicator);
void bind_group_methods(nb::module_& module);
void bind_init(nb::module_& module);
void bind_keeper(nb::module_& module);

}  // namespace hocket::python
