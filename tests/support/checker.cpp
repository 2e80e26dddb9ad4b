#include "support/checker.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <functional>
#include <utility>

#include "support/job.hpp"

namespace hocket::test {

namespace {

std::string describe(const Case& call, int ranks) {
  constexpr std::array verbs{"all_reduce", "reduce",     "reduce_scatter", "broadcast", "gather",
                             "scatter",    "all_gather", "all_to_all",     "shift"};
  constexpr std::array spacings{"contiguous", "unaligned", "stepped", "columns", "transposed"};
  constexpr std::array forms{"joined", "list", "uneven"};
  return fmt::format("{}{}({} x {}, {}, root {}) on {} ranks, {}, {}{}",
                     verbs.at(static_cast<std::size_t>(call.verb)), call.async ? "_async" : "",
                     to_string(call.dtype), call.count, to_string(call.op), call.root, ranks,
                     spacings.at(static_cast<std::size_t>(call.spacing)),
                     forms.at(static_cast<std::size_t>(call.form)), call.shared ? ", shared" : "");
}

bool reduces(Verb verb) { return verb <= Verb::reduce_scatter; }

/// Elements in the part that goes from one rank to another.
std::int64_t part_count(const Case& call, int from, int to) {
  const auto share_of = [&](int rank) { return rank % 3 == 1 ? 0 : call.count * (1 + rank % 3); };
  if (call.form == PartForm::uneven) {
    if (call.verb == Verb::gather || call.verb == Verb::all_gather) {
      return share_of(from);
    }
    if (call.verb == Verb::scatter || call.verb == Verb::reduce_scatter) {
      return share_of(to);
    }
    if (call.verb == Verb::all_to_all) {
      return from == 1 ? 0 : share_of(from + 2 * to);
    }
  }
  return call.count;
}

std::vector<Values> for_each_rank(int ranks, const std::function<Values(int)>& make) {
  std::vector<Values> parts;
  parts.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    parts.push_back(make(rank));
  }
  return parts;
}

/// Runs a blocking call or its async twin.
template <class Blocking, class Async, class... Args>
Request call_either(bool async, Communicator& group, Blocking blocking, Async twin,
                    const Args&... args) {
  if (async) {
    return (group.*twin)(args...);
  }
  (group.*blocking)(args...);
  return {};
}

}  // namespace

Request Trial::start() {
  using C = Communicator;
  const auto one = [](const Side& side) {
    return side.tensors.empty() ? Buffer() : Buffer(side.tensors.front());
  };
  const auto many = [&](const Side& side) {
    return side.is_list ? Buffers(side.tensors) : Buffers(one(side));
  };
  const auto call = [&](const auto&... args) { return call_either(call_.async, *group_, args...); };
  const int root = call_.root;
  switch (call_.verb) {
    case Verb::all_reduce:
      return call_.async ? group_->all_reduce_async(one(out_), call_.op)
                         : (group_->all_reduce(one(out_), call_.op), Request());
    case Verb::reduce:
      return call_.async ? group_->reduce_async(one(out_), root, call_.op)
                         : (group_->reduce(one(out_), root, call_.op), Request());
    case Verb::reduce_scatter:
      return call_.async ? group_->reduce_scatter_async(many(in_), one(out_), call_.op)
                         : (group_->reduce_scatter(many(in_), one(out_), call_.op), Request());
    case Verb::broadcast:
      return call(&C::broadcast, &C::broadcast_async, one(out_), root);
    case Verb::gather:
      return call(&C::gather, &C::gather_async, one(in_), many(out_), root);
    case Verb::scatter:
      return call(&C::scatter, &C::scatter_async, many(in_), one(out_), root);
    case Verb::all_gather:
      return call(&C::all_gather, &C::all_gather_async, one(in_), many(out_));
    case Verb::all_to_all:
      return call(&C::all_to_all, &C::all_to_all_async, many(in_), many(out_));
    case Verb::shift:
      break;
  }
  const int size = group_->size();
  const std::vector<std::variant<Send, Recv>> transfers{
      Send{one(in_), (group_->rank() + root + 1) % size},
      Recv{one(out_), (group_->rank() + size - root - 1) % size}};
  return call(&C::batch, &C::batch_async, transfers);
}

void Trial::verify() const {
  for (const Side* side : {&in_, &out_}) {
    const bool exact = side == &in_ || !reduces(call_.verb) || channel_is_native();
    for (std::size_t index = 0; index < side->buffers.size(); ++index) {
      const std::string difference =
          side->buffers[index].difference(side->expected[index], exact ? 0 : group_->size());
      EXPECT_TRUE(difference.empty())
          << describe(call_, group_->size()) << ": in " << (side == &in_ ? "input " : "output ")
          << index << ", " << difference;
    }
  }
}

Checker::Checker(Communicator& group, std::vector<int> hosts)
    : group_(group), hosts_(std::move(hosts)) {}

void Checker::share(std::int64_t bytes) { arena_ = group_.shared_empty({bytes}, DType::uint8); }

Tensor Checker::place(const Tensor& image, bool shared) {
  if (!shared || arena_.numel() == 0 || test_device() != Device()) {
    return image.to(test_device());
  }
  const std::int64_t start = arena_used_ + image.numel() > arena_.numel() ? 0 : arena_used_;
  arena_used_ = (start + image.numel() + 15) / 16 * 16;
  return arena_.narrow(0, start, image.numel()).copy_(image);
}

void Checker::add(Trial::Side& side, const Case& call, const std::vector<Values>& before,
                  const std::vector<Values>& after, bool per_rank) {
  const auto add_buffer = [&](const std::vector<Values>& start, std::vector<Values> end) {
    side.buffers.emplace_back(start, call.spacing,
                              [&](const Tensor& image) { return place(image, call.shared); });
    side.tensors.push_back(side.buffers.back().tensor());
    side.expected.push_back(std::move(end));
  };
  side.is_list = per_rank && call.form != PartForm::joined;
  if (!side.is_list) {
    add_buffer(before, after);
    return;
  }
  for (std::size_t part = 0; part < before.size(); ++part) {
    add_buffer({before[part]}, {after[part]});
  }
}

Trial Checker::prepare(const Case& call) {
  const int me = group_.rank();
  const int size = group_.size();
  const std::uint64_t seed = ++calls_ << 16U;
  const auto part = [&](int from, int to) {
    return random_values(call.dtype, part_count(call, from, to), seed + to, from);
  };
  const auto parts_from = [&](int from) {
    return for_each_rank(size, [&](int to) { return part(from, to); });
  };
  const auto parts_to = [&](int to) {
    return for_each_rank(size, [&](int from) { return part(from, to); });
  };
  const auto reduced = [&](int to) { return reduce_serially(parts_to(to), call.op, hosts_); };

  Trial trial(group_, call);
  const auto input = [&](const std::vector<Values>& parts, bool per_rank = false) {
    add(trial.in_, call, parts, parts, per_rank);
  };
  const auto output = [&](const std::vector<Values>& parts, bool per_rank = false) {
    std::vector<Values> blanks;
    blanks.reserve(parts.size());
    for (const Values& values : parts) {
      blanks.push_back(blank_values(values.dtype, values.count));
    }
    add(trial.out_, call, blanks, parts, per_rank);
  };
  const auto becomes = [&](const Values& after) {
    add(trial.out_, call, {part(me, 0)}, {after}, false);
  };

  switch (call.verb) {
    case Verb::all_reduce:
    case Verb::reduce:
      becomes(call.verb == Verb::all_reduce || me == call.root ? reduced(0) : part(me, 0));
      break;
    case Verb::reduce_scatter:
      input(parts_from(me), true);
      output({reduced(me)});
      break;
    case Verb::broadcast:
      becomes(part(call.root, 0));
      break;
    case Verb::gather:
    case Verb::all_gather:
      input({part(me, 0)});
      if (call.verb == Verb::all_gather || me == call.root) {
        output(parts_to(0), true);
      }
      break;
    case Verb::scatter:
      if (me == call.root) {
        input(parts_from(me), true);
      }
      output({part(call.root, me)});
      break;
    case Verb::all_to_all:
      input(parts_from(me), true);
      output(parts_to(me), true);
      break;
    case Verb::shift:
      input({part(me, 0)});
      output({part((me + size - call.root - 1) % size, 0)});
      break;
  }
  return trial;
}

void Checker::check(const Case& call) {
  Trial trial = prepare(call);
  try {
    trial.start().wait();
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}\nin {}", error.what(), describe(call, group_.size())),
                error.ranks());
  }
  trial.verify();
}

void Checker::check_each_verb(Case call) {
  for (const Verb verb : all_verbs) {
    call.verb = verb;
    call.root = static_cast<int>((calls_ + calls_ / all_verbs.size()) * 7 / 5 % group_.size());
    check(call);
  }
}

void Checker::check_small_and_large() {
  check_each_verb({.count = 3});
  check_each_verb({.count = 300'007 / group_.size()});
}

}  // namespace hocket::test
