#include "backend.hpp"

#include <algorithm>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <utility>

#include "interpreter.hpp"

namespace hocket::pytorch {

namespace {

/// People ask for no timeout with `timedelta.max`, which would overflow as nanoseconds.
Milliseconds bounded(Milliseconds timeout) {
  return std::min<Milliseconds>(timeout, std::chrono::years(10));
}

}  // namespace

c10::intrusive_ptr<Backend> Backend::connect(const TorchStore& store, int rank, int size,
                                             Milliseconds timeout) {
  return c10::make_intrusive<Backend>(meet(store, rank, size, bounded(timeout)), store, timeout);
}

Backend::Backend(Communicator communicator, TorchStore store, Milliseconds timeout)
    : c10d::Backend(communicator.rank(), communicator.size()),
      group_(Group::create(std::move(communicator))),
      store_(std::move(store)) {
  setTimeout(timeout);
  init();
}

Backend::~Backend() {
  const WithoutGil unlocked;
  group_.reset();
}

c10::intrusive_ptr<Backend> Backend::subgroup(const TorchStore& store,
                                              const std::vector<int>& ranks, Milliseconds timeout) {
  return c10::make_intrusive<Backend>(
      with_torch_errors([&] { return communicator().subgroup(ranks); }), store, timeout);
}

Backend::Pointer Backend::split(const TorchStore& store, const std::vector<int>& ranks,
                                const c10::intrusive_ptr<Options>& options) {
  if (std::ranges::find(ranks, rank_) == ranks.end()) {
    return nullptr;
  }
  return subgroup(store, ranks, options ? options->timeout : timeout_.load());
}

// Here the caller says who is out, whether dead, stuck or healthy, and those take no part.
// Communicator::shrink would wait to hear from the living ones, so the rest meet afresh instead.
Backend::Pointer Backend::shrink(const std::vector<std::int64_t>& excluded, int /*flags*/,
                                 const c10::intrusive_ptr<Options>& options) {
  if (!store_) {
    refuse("shrink: this group was destroyed");
  }
  const auto is_excluded = [&](int rank) { return std::ranges::count(excluded, rank) > 0; };
  if (is_excluded(rank_)) {
    refuse("shrink: `ranks_to_exclude` holds the caller, rank ", rank_,
           "; only the ranks that stay call shrink");
  }
  int new_rank = 0;
  int new_size = 0;
  for (int rank = 0; rank < size_; ++rank) {
    if (!is_excluded(rank)) {
      new_rank += rank < rank_ ? 1 : 0;
      ++new_size;
    }
  }
  ++*group_->doubts();
  const WithoutGil unlocked;
  const std::string prefix = "without-" + c10::Join("-", excluded);
  return connect(c10::make_intrusive<c10d::PrefixStore>(prefix, store_), new_rank, new_size,
                 options ? options->timeout : timeout_.load());
}

void Backend::setTimeout(Milliseconds timeout) {
  with_torch_errors([&] { communicator().set_timeout(bounded(timeout)); });
  timeout_ = timeout;
}

void Backend::abort() {
  const WithoutGil unlocked;
  with_torch_errors([&] { communicator().abort(); });
}

void Backend::shutdown() {
  store_.reset();
  group_->close();
}

c10::intrusive_ptr<Backend::Options> Backend::getBackendOptions() {
  return c10::make_intrusive<Options>(getBackendName(), timeout_.load());
}

c10::intrusive_ptr<Work> Backend::make_work(const Call& call) {
  return c10::make_intrusive<Work>(call, rank_, collectives_.load(), group_->doubts());
}

}  // namespace hocket::pytorch
