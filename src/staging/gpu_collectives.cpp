#include "staging/gpu_collectives.hpp"

#include <algorithm>

#include "base/errors.hpp"

namespace hocket::detail {

bool GpuCollectives::is_for_nccl(const Call& call) const {
  return lane_ != nullptr && context_.nccl->can_carry(call.signature);
}

void GpuCollectives::add(const Call& call, GpuWork& work) { queue_.push_back({&call, &work}); }

// Nothing overtakes a staged call, whose output may be the next one's input.
bool GpuCollectives::launch_ahead() {
  bool moved = false;
  while (launched_ < queue_.size() && is_for_nccl(*queue_[launched_].call)) {
    if (!lane_->clique->is_ready()) {
      context_.expect_news();
      break;
    }
    Entry& next = queue_[launched_];
    is_launching_ = !is_launching_;
    if (is_launching_) {
      lane_->stream.wait(next.work->called());
      lane_->clique->launch(*next.call);
    } else {
      next.carried = next.work->note_launch(lane_->stream);
      ++launched_;
    }
    moved = true;
  }
  return moved;
}

void GpuCollectives::start_errand(Stage stage, Verb verb, void* input, void* output,
                                  std::size_t bytes) {
  errand_ = {.signature = {.count = bytes, .verb = verb},
             .input = {{static_cast<std::byte*>(input), bytes}},
             .output = {{static_cast<std::byte*>(output), bytes}},
             .sequence = call().sequence,
             .digest = call().digest};
  stage_ = stage;
  is_on_errand_ = true;
  context_.host.start(errand_);
}

void GpuCollectives::start() {
  stage_ = Stage::arriving;
  if (!has_chosen_) {
    cards_.resize(context_.members.size());
    start_errand(Stage::trading_cards, Verb::all_gather, &own_card_, cards_.data(),
                 sizeof(GpuCard));
  }
}

void GpuCollectives::choose_route() {
  if (context_.suits_nccl(cards_)) {
    if (context_.members.rank() == 0) {
      clique_id_ = context_.nccl->make_id();
    }
    start_errand(Stage::sharing_id, Verb::broadcast, &clique_id_, &clique_id_, sizeof clique_id_);
    return;
  }
  has_chosen_ = true;
  stage_ = Stage::arriving;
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
  for (int part = 0; part < count_parts(signature, rank, size).written; ++part) {
    const int sender = first_sender + part;
    if (their_claims_[sender].count != call().output.count(part)) {
      const auto with_count = [&](std::uint64_t count) {
        return describe({count, signature.root, signature.verb, signature.dtype});
      };
      context_.monitor.suspect({sender,
                                fmt::format("how much rank {} sends to rank {} in collective {}",
                                            sender, rank, call().sequence),
                                with_count(call().output.count(part)),
                                with_count(their_claims_[sender].count)});
      return std::nullopt;
    }
  }
  return std::ranges::max(their_claims_, {}, &Claim::longest).longest;
}

void GpuCollectives::start_carrying(std::size_t longest) {
  stage_ = is_for_nccl(call()) ? Stage::in_nccl : Stage::staging;
  if (stage_ == Stage::staging) {
    work().note_staging();
    staged_.emplace(context_, call(), longest);
  }
}

Progress GpuCollectives::advance_stage() {
  switch (stage_) {
    case Stage::trading_cards:
      choose_route();
      return Progress::moved;
    case Stage::sharing_id:
      lane_ = &context_.join(clique_id_, context_.members.rank(), context_.members.size());
      has_chosen_ = true;
      stage_ = Stage::arriving;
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
      if (launched_ == 0 || !lane_->clique->has_reached(queue_.front().carried.value())) {
        context_.expect_news_for_caller();
        return Progress::stalled;
      }
      --launched_;
      return Progress::finished;
    case Stage::staging:
      if (const Progress progress = staged_.value().advance(); progress != Progress::finished) {
        return progress;
      }
      staged_.reset();
      stage_ = Stage::unpacking;
      [[fallthrough]];
    case Stage::unpacking:
      break;
  }
  return work().write_back() ? Progress::finished : Progress::stalled;
}

Progress GpuCollectives::advance() {
  if (is_on_errand_) {
    const Progress progress = context_.host.advance();
    is_on_errand_ = progress != Progress::finished;
    return is_on_errand_ ? progress : Progress::moved;
  }
  const Progress progress = advance_stage();
  if (progress == Progress::finished) {
    context_.end(work());
    queue_.pop_front();
  }
  return progress;
}

std::vector<int> GpuCollectives::awaited() {
  if (is_on_errand_ || (staged_ && staged_->is_carrying())) {
    return context_.host.awaited();
  }
  std::vector<int> ranks;
  if (stage_ == Stage::in_nccl) {
    // NCCL does not say whom it waits for. A rank that has closed had done its share.
    ranks = context_.members.others();
    std::erase_if(ranks,
                  [&](int peer) { return context_.monitor.bulletin().of(peer).has_closed(); });
  }
  return ranks.empty() ? std::vector{context_.members.rank()} : ranks;
}

}  // namespace hocket::detail
