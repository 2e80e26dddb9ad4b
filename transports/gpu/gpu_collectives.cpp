#include "gpu/gpu_collectives.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "cuda/framework_cache.hpp"

namespace hocket::detail {

namespace {

/// Whether it has a list where NCCL needs the parts end to end. Another rank may have passed one
/// buffer, so a list cannot go by other NCCL calls.
bool needs_joining(const Call& call) {
  const Signature& signature = call.signature;
  return (signature.verb == Verb::all_gather || signature.verb == Verb::reduce_scatter) &&
         !call.per_rank_side().list.empty() && (signature.traits & trait::uneven) == 0 &&
         signature.count > 0;
}

/// The call with that list replaced by scratch.
Call joined(Call call, GpuWork& work) {
  const bool gathers = call.signature.verb == Verb::all_gather;
  Parts& side = gathers ? call.output : call.input;
  const auto count = static_cast<std::int64_t>(call.signature.count);
  const Tensor whole =
      work.scratch({std::ssize(side.list), count}, call.signature.dtype, call.device);
  for (std::int64_t row = 0; const Block& block : side.list) {
    const Tensor part = Tensor::from_blob(block.data, {1, count}, whole.dtype(), call.device);
    const Tensor place = whole.narrow(0, row++, 1);
    gathers ? work.add_write_back({place, part}) : void(place.copy_(part));
  }
  side = {{static_cast<std::byte*>(whole.data_ptr()), call.signature.count}};
  return call;
}

}  // namespace

bool GpuCollectives::is_for_nccl(const Call& call) const {
  return context_.queue.clique && context_.queue.clique->can_carry(call.signature);
}

void GpuCollectives::add(Call& call, GpuWork& work) {
  queue_.push_back(
      {&call, &work, call.resizer == nullptr && (call.signature.traits & trait::resized) == 0});
  ++context_.queue.collectives_called;
  if (has_chosen_ && !is_for_nccl(call)) {
    work.note_staging();
  } else if (context_.members.size() > 1) {
    queue_.back().ticket = std::make_unique<LaunchTicket>(context_.device);
  }
}

void GpuCollectives::cancel() {
  for (Entry& entry : queue_) {
    entry.ticket.reset();
  }
}

// Releasing the framework's cache takes its locks and waits for the GPU, so the janitor does it.
void GpuCollectives::prepare(Entry& entry) {
  if (entry.for_nccl || (entry.has_asked_for_memory && !context_.janitor->is_idle())) {
    return;
  }
  if (!needs_joining(*entry.call)) {
    entry.for_nccl = *entry.call;
    return;
  }
  context_.queue.stream.wait(entry.work->called());
  const cuda::StreamGuard guard(context_.queue.stream);
  try {
    entry.for_nccl = joined(*entry.call, *entry.work);
  } catch (const Error&) {
    if (std::exchange(entry.has_asked_for_memory, true)) {
      throw;
    }
    context_.janitor->add(release_gpu_cache);
  }
}

// Nothing overtakes a call that is staged or lacks its sizes: its output may be the next one's
// input.
bool GpuCollectives::launch_ahead() {
  const std::size_t before = launched_;
  for (; launched_ < queue_.size() && is_for_nccl(*queue_[launched_].call); ++launched_) {
    Entry& next = queue_[launched_];
    if (!next.is_sized) {
      break;
    }
    if (context_.queue.turns.empty() && (!next.ticket || next.ticket->is_first())) {
      prepare(next);
    }
    if (next.for_nccl) {
      const Seal seal = seal_of(*next.call, context_.members.rank(), context_.members.size());
      next.carried = context_.queue.launch(*next.work, *next.for_nccl, seal);
    }
    if (!next.carried) {
      context_.expect_news();
      break;
    }
    next.ticket.reset();
  }
  return launched_ > before;
}

void GpuCollectives::start_errand(Stage stage, Verb verb, void* input, void* output,
                                  std::size_t bytes) {
  errand_ = {.signature = {.count = bytes, .verb = verb, .layout = call().signature.layout},
             .input = {{static_cast<std::byte*>(input), bytes}},
             .output = {{static_cast<std::byte*>(output), bytes}},
             .sequence = call().sequence,
             .digest = call().digest,
             .dims = call().dims};
  stage_ = stage;
  is_on_errand_ = true;
  context_.host.collectives->start(errand_);
}

void GpuCollectives::start() {
  stage_ = Stage::arriving;
  queue_.front().is_sized = call().resizer == nullptr;
  if (!has_chosen_) {
    cards_.resize(context_.members.size());
    start_errand(Stage::trading_cards, Verb::all_gather, &own_card_, cards_.data(),
                 sizeof(GpuCard));
  }
}

void GpuCollectives::choose_route() {
  if (context_.suits_nccl(cards_)) {
    if (context_.members.rank() == 0) {
      clique_id_ = make_clique_id();
    }
    start_errand(Stage::sharing_id, Verb::broadcast, &clique_id_, &clique_id_, sizeof clique_id_);
  } else {
    settle_route();
  }
}

void GpuCollectives::settle_route() {
  has_chosen_ = true;
  stage_ = Stage::arriving;
  for (Entry& entry : queue_) {
    if (!is_for_nccl(*entry.call)) {
      entry.ticket.reset();
      entry.work->note_staging();
    }
  }
}

// The digest that every message carries covers the whole call, but for pairwise sizes.
void GpuCollectives::start_comparing() {
  const Signature& signature = call().signature;
  if (has_pairwise_sizes(signature.verb)) {
    const int size = context_.members.size();
    own_claims_.assign(size, {.longest = longest_part(call())});
    their_claims_.resize(size);
    if (signature.verb == Verb::gather) {
      own_claims_[signature.root].count = call().input.count(0);
    } else {
      const int parts = count_parts(signature, context_.members.rank(), size).read;
      for (int peer = 0; peer < parts; ++peer) {
        own_claims_[peer].count = call().input.count(peer);
      }
    }
    start_errand(Stage::comparing, Verb::all_to_all, own_claims_.data(), their_claims_.data(),
                 sizeof(Claim));
  } else if (is_for_nccl(call())) {
    start_errand(Stage::comparing, Verb::barrier, nullptr, nullptr, 0);
  } else {
    start_carrying(longest_part(call()));
  }
}

std::optional<std::size_t> GpuCollectives::check_claims() {
  const Signature& signature = call().signature;
  if (!has_pairwise_sizes(signature.verb)) {
    return longest_part(call());
  }
  const int rank = context_.members.rank();
  const int size = context_.members.size();
  const int first_sender = signature.verb == Verb::scatter ? signature.root : 0;
  const int parts = count_parts(signature, rank, size).written;
  if (Entry& entry = queue_.front(); !std::exchange(entry.is_sized, true)) {
    std::vector<std::uint64_t> counts(parts);
    std::ranges::transform(std::span(their_claims_).subspan(first_sender, parts), counts.begin(),
                           &Claim::count);
    entry.call->resizer->fit(*entry.call, counts);
  }
  for (int part = 0; part < parts; ++part) {
    const int sender = first_sender + part;
    if (their_claims_[sender].count != call().output.count(part)) {
      context_.monitor.suspect({sender,
                                fmt::format("how much rank {} sends to rank {} in collective {}",
                                            sender, rank, call().sequence),
                                describe(signature.with_count(call().output.count(part))),
                                describe(signature.with_count(their_claims_[sender].count))});
      return std::nullopt;
    }
  }
  return std::ranges::max(their_claims_, {}, &Claim::longest).longest;
}

void GpuCollectives::start_carrying(std::size_t longest) {
  stage_ = is_for_nccl(call()) ? Stage::in_nccl : Stage::staging;
  if (stage_ == Stage::staging) {
    staged_.emplace(context_, call(), longest);
  }
}

Progress GpuCollectives::advance_stage() {
  switch (stage_) {
    case Stage::trading_cards:
      choose_route();
      return Progress::moved;
    case Stage::sharing_id:
      context_.queue.clique =
          context_.join(clique_id_, context_.members.rank(), context_.members.size());
      settle_route();
      stage_ = Stage::joining;
      return Progress::moved;
    case Stage::joining:
      if (!context_.queue.clique->is_ready()) {
        context_.expect_news();
        return Progress::stalled;
      }
      // Even if this call is staged, nobody may go on, and perhaps leave, while others still join.
      start_errand(Stage::arriving, Verb::barrier, nullptr, nullptr, 0);
      return Progress::moved;
    case Stage::arriving:
      // Comparing only now lets the others see which rank's GPU is late.
      if (!work().is_due()) {
        return Progress::stalled;
      }
      start_comparing();
      return Progress::moved;
    case Stage::comparing:
      if (const std::optional<std::size_t> longest = check_claims()) {
        start_carrying(*longest);
        return Progress::moved;
      }
      return Progress::stalled;
    case Stage::in_nccl:
      if (launched_ == 0 ||
          !context_.queue.has_reached(queue_.front().carried.value(), *context_.queue.clique)) {
        context_.expect_news_for_caller();
        return Progress::stalled;
      }
      // A rank that aborts lets the others' kernels end over incomplete data, but never gets here.
      start_errand(Stage::ending, Verb::barrier, nullptr, nullptr, 0);
      return Progress::moved;
    case Stage::staging:
      if (const Progress progress = staged_.value().advance(); progress != Progress::finished) {
        return progress;
      }
      staged_.reset();
      stage_ = Stage::ending;
      [[fallthrough]];
    case Stage::ending:
      break;
  }
  return work().write_back() ? Progress::finished : Progress::stalled;
}

// Goes through all the stages that it can, so as to keep up with a caller who never waits.
Progress GpuCollectives::advance() {
  for (Progress so_far = Progress::stalled;; so_far = Progress::moved) {
    const Progress progress =
        is_on_errand_ ? context_.host.collectives->advance() : advance_stage();
    if (progress == Progress::stalled || (progress == Progress::moved && staged_)) {
      return std::max(progress, so_far);
    }
    if (progress == Progress::finished && !std::exchange(is_on_errand_, false)) {
      launched_ -= queue_.front().carried ? 1 : 0;
      ++context_.queue.collectives_ended;
      context_.end(work());
      queue_.pop_front();
      return progress;
    }
  }
}

std::vector<int> GpuCollectives::awaited() {
  if (is_on_errand_ || (staged_ && staged_->is_carrying())) {
    return context_.host.collectives->awaited();
  }
  std::vector<int> ranks;
  if (stage_ == Stage::joining || stage_ == Stage::in_nccl) {
    // NCCL does not say whom it waits for. A rank that has closed had done its share.
    ranks = context_.members.others();
    std::erase_if(ranks,
                  [&](int peer) { return context_.monitor.bulletin().of(peer).has_closed(); });
  }
  return ranks.empty() ? std::vector{context_.members.rank()} : ranks;
}

}  // namespace hocket::detail
