#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "hocket/communicator.hpp"
#include "support/guarded.hpp"
#include "support/values.hpp"

namespace hocket::test {

/// `shift` is a batch in which each rank sends to the one `root + 1` places on.
enum class Verb : std::uint8_t {
  all_reduce,
  reduce,
  reduce_scatter,
  broadcast,
  gather,
  scatter,
  all_gather,
  all_to_all,
  shift,
};

inline constexpr std::array reducing_verbs{Verb::all_reduce, Verb::reduce, Verb::reduce_scatter};
inline constexpr std::array all_verbs{Verb::all_reduce, Verb::reduce,     Verb::reduce_scatter,
                                      Verb::broadcast,  Verb::gather,     Verb::scatter,
                                      Verb::all_gather, Verb::all_to_all, Verb::shift};

/// The form of the side that has a part per rank. Uneven lists include empty parts.
enum class PartForm : std::uint8_t { joined, list, uneven };

/// One call. Ranks must agree on the members before `spacing`, and on whether it is uneven.
struct Case {
  Verb verb = Verb::all_reduce;
  std::int64_t count = 1;  ///< Elements per part.
  DType dtype = DType::float32;
  ReduceOp op = ReduceOp::sum;
  int root = 0;
  Spacing spacing = Spacing::contiguous;
  PartForm form = PartForm::joined;
  bool shared = false;  ///< In the memory from `Checker::share`, if there is any.
  bool async = false;
};

/// The arguments of one call, and what they must hold afterwards.
class Trial {
 public:
  /// Makes the blocking call, or starts its twin if the case is async.
  Request start();
  /// Once the call has completed, fails the test unless every byte of every argument is right.
  void verify() const;

 private:
  friend class Checker;

  struct Side {
    std::vector<Guarded> buffers;
    std::vector<Tensor> tensors;
    std::vector<std::vector<Values>> expected;
    bool is_list = false;
  };

  Trial(Communicator& group, const Case& call) : group_(&group), call_(call) {}

  Communicator* group_;
  Case call_;
  Side in_;
  Side out_;
};

/// Makes calls with fresh data, and compares the results with a serial reference.
class Checker {
 public:
  /// `hosts` labels each rank of `group` with its host, and may be empty for one host.
  explicit Checker(Communicator& group, std::vector<int> hosts = {});

  /// Collective. Gets the memory for cases that are `shared`, which use it round and round.
  void share(std::int64_t bytes);

  Trial prepare(const Case& call);
  /// Prepares, runs and verifies.
  void check(const Case& call);
  /// Checks every verb, with `call`'s other members and a root that moves.
  void check_each_verb(Case call);
  /// Checks every verb with a few elements, and with enough to fill the transports' buffers.
  void check_small_and_large();

 private:
  void add(Trial::Side& side, const Case& call, const std::vector<Values>& before,
           const std::vector<Values>& after, bool per_rank);
  Tensor place(const Tensor& image, bool shared);

  Communicator& group_;
  std::vector<int> hosts_;
  std::uint64_t calls_ = 0;
  Tensor arena_;
  std::int64_t arena_used_ = 0;
};

}  // namespace hocket::test
