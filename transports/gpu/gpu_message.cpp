#include "gpu/gpu_message.hpp"

#include "base/errors.hpp"
#include "failure/history.hpp"

namespace hocket::detail {

namespace {

/// Up to this size a send returns without its receive, as on the CPU.
constexpr std::size_t largest_unanswered_bytes = std::size_t{64} << 10U;
/// Each offer has two tags, and none may be `any_tag`.
constexpr std::uint32_t offer_ids = 1U << 29U;
/// For a message that is ready to go. Staging it is slower, but depends on no other rank.
constexpr Duration longest_wait_for_collectives = std::chrono::milliseconds(10);
/// Each takes GPU memory and threads. Messages to further peers are staged.
constexpr std::size_t most_pairs = 8;

}  // namespace

class GpuMessage::Chunks final : public Pipeline {
 public:
  explicit Chunks(GpuMessage& message)
      : Pipeline(message.context_, {message.transfer_.bytes(), DType::uint8, 1}, 1),
        message_(message),
        data_{message.transfer_.data, message.transfer_.bytes()} {}

 private:
  void load(std::size_t round, std::byte* room) override {
    if (message_.is_send()) {
      copy_to_host(room, data_, round);
    }
  }
  void start_carrying(std::size_t round, std::byte* room) override {
    message_.pass_forth(room, cut().share(data_.count, round));
  }
  Progress carry() override {
    return message_.errand_.finished ? Progress::finished : Progress::stalled;
  }
  void unload(std::size_t round, std::byte* room) override {
    if (!message_.is_send()) {
      copy_to_gpu(data_, room, round);
    }
  }

  GpuMessage& message_;
  Block data_;
};

GpuMessage::GpuMessage(GpuContext& context, Transfer& transfer, std::uint32_t number)
    : context_(context),
      transfer_(transfer),
      work_(*transfer.owner->holdings.gpu),
      offer_{transfer.signature, number % offer_ids, context.card} {
  post({.count = sizeof offer_,
        .root = transfer.tag(),
        .verb = transfer.signature.verb,
        .traits = trait::on_gpu},
       &offer_);
}

GpuMessage::~GpuMessage() = default;

bool GpuMessage::needs_answer() const {
  return transfer_.bytes() > largest_unanswered_bytes && transfer_.peer != context_.members.rank();
}

void GpuMessage::post(Signature signature, void* data) {
  errand_ = {signature, transfer_.peer, static_cast<std::byte*>(data)};
  context_.host.messages->post(errand_);
}

void GpuMessage::pass_forth(void* data, std::size_t bytes) {
  post({bytes, -1 - (2 * static_cast<int>(offer_.id)), transfer_.signature.verb}, data);
}

void GpuMessage::pass_back(void* data, std::size_t bytes) {
  post({bytes, -2 - (2 * static_cast<int>(offer_.id)), is_send() ? Verb::recv : Verb::send}, data);
}

bool GpuMessage::withdraw(const Transfer& receive) {
  if (&receive != &transfer_ || stage_ != Stage::offering || errand_.finished ||
      !context_.host.messages->withdraw(errand_)) {
    return false;
  }
  work_.skip_write_backs();
  if (--work_.transfers_left == 0) {
    context_.end(work_);
  }
  return true;
}

bool GpuMessage::accept_offer() {
  const Signature& sent = offer_.signature;
  offer_.id %= offer_ids;
  if (!transfer_.accept(errand_.peer, sent)) {
    const auto with_size = [](const Signature& signature, int peer) {
      return is_well_formed(signature) ? describe(signature, peer) + ", " +
                                             std::to_string(Transfer{signature}.bytes()) + " bytes"
                                       : "unknown";
    };
    context_.monitor.suspect({transfer_.peer, "a message",
                              with_size(transfer_.signature, transfer_.peer),
                              with_size(sent, context_.members.rank())});
    return false;
  }
  return true;
}

bool GpuMessage::propose() {
  GpuQueue& queue = context_.queue;
  if (queue.collectives_ended < queue.collectives_called && context_.card.has_nccl) {
    context_.expect_news_for_caller();
    held_up_since_ = held_up_since_.value_or(Clock::now());
    return Clock::now() - *held_up_since_ >= longest_wait_for_collectives;
  }
  if (queue.clique ||
      (queue.collectives_called == 0 &&
       context_.suits_nccl(std::array{offer_.card, context_.card}) && has_room_for_pair())) {
    answer_ = {queue.clock + 1, queue.collectives_called};
    take_turn();
  }
  return true;
}

bool GpuMessage::has_room_for_pair() {
  auto& pairs = context_.queue.pairs;
  if (pairs.size() < most_pairs) {
    pairs.try_emplace(transfer_.peer);
  }
  return pairs.contains(transfer_.peer);
}

// Both ends launch their messages in one order, so both find that they have no clique at the same.
void GpuMessage::start_pairing() {
  const bool is_lower = context_.members.rank() < transfer_.peer;
  if (is_lower) {
    pair_id_ = make_clique_id();
  }
  is_lower == is_send() ? pass_forth(&pair_id_, sizeof pair_id_)
                        : pass_back(&pair_id_, sizeof pair_id_);
  stage_ = Stage::pairing;
}

void GpuMessage::take_turn() {
  GpuQueue& queue = context_.queue;
  if (turn_) {
    queue.turns.erase(*std::exchange(turn_, std::nullopt));
  }
  if (answer_.time != 0) {
    turn_ = {answer_.time, is_send() ? context_.members.rank() : transfer_.peer, offer_.id};
    queue.turns.insert(*turn_);
    queue.clock = std::max(queue.clock, answer_.time);
  }
}

Progress GpuMessage::start_staging() {
  work_.note_staging();
  chunks_ = std::make_unique<Chunks>(*this);
  stage_ = Stage::staging;
  return Progress::moved;
}

Progress GpuMessage::advance_on_queue() {
  GpuQueue& queue = context_.queue;
  const std::shared_ptr<Clique>& carrier =
      goes_by_pair() ? queue.pairs.at(transfer_.peer) : queue.clique;
  if (!carried_) {
    const GpuQueue::Turn turn = *queue.turns.begin();
    if (turn != turn_) {
      return Progress::stalled;
    }
    if (!carrier) {
      start_pairing();
      return Progress::moved;
    }
    Transfer in_clique = transfer_;
    if (goes_by_pair()) {
      in_clique.peer = context_.members.rank() < transfer_.peer ? 1 : 0;
    }
    // A receiver's own stamp must not pass for the sender's.
    const std::uint64_t token = mix(mix(turn.time, turn.sender), turn.offer) | 1U;
    carried_ = queue.launch(work_, in_clique, {is_send() ? token : 0, token}, *carrier);
    if (!carried_) {
      context_.expect_news();
      return Progress::stalled;
    }
    queue.turns.erase(queue.turns.begin());
    return Progress::moved;
  }
  if (!queue.has_reached(*carried_, *carrier)) {
    context_.expect_news_for_caller();
    return Progress::stalled;
  }
  // An abort at either end completes the other's event too, so each waits for the other's word.
  pass_forth(nullptr, 0);
  stage_ = Stage::confirming;
  return Progress::moved;
}

// Waiting for our own stream must not count against the peer, who may even have finished and left.
bool GpuMessage::is_due() {
  const bool due = work_.is_due();
  transfer_.moved = transfer_.moved || !due;
  return due;
}

Progress GpuMessage::advance_stage() {
  switch (stage_) {
    case Stage::offering:
      if (!is_send() && !accept_offer()) {
        return Progress::stalled;
      }
      if (!needs_answer()) {
        return start_staging();
      }
      if (!is_due()) {
        return Progress::stalled;
      }
      pass_forth(nullptr, 0);
      stage_ = Stage::arriving;
      return Progress::moved;
    case Stage::arriving:
      if (!is_send() && !propose()) {
        return Progress::stalled;
      }
      pass_back(&answer_, sizeof answer_);
      stage_ = Stage::answering;
      return Progress::moved;
    case Stage::answering:
      if (answer_.time == 0) {
        return start_staging();
      }
      if (const GpuQueue& queue = context_.queue; is_send()) {
        const bool is_in_step = answer_.collectives_before == queue.collectives_called;
        const bool agrees = is_in_step && (!goes_by_pair() || has_room_for_pair());
        answer_.time = agrees ? std::max(answer_.time, queue.clock + 1) : 0;
        take_turn();
      }
      pass_forth(&answer_, sizeof answer_);
      stage_ = Stage::agreeing;
      return Progress::moved;
    case Stage::agreeing:
      take_turn();
      stage_ = Stage::on_queue;
      return turn_ ? Progress::moved : start_staging();
    case Stage::pairing:
      context_.queue.pairs[transfer_.peer] =
          context_.join(pair_id_, context_.members.rank() < transfer_.peer ? 0 : 1, 2);
      stage_ = Stage::on_queue;
      return Progress::moved;
    case Stage::on_queue:
      return advance_on_queue();
    case Stage::confirming:
      pass_back(nullptr, 0);
      stage_ = Stage::ending;
      return Progress::moved;
    case Stage::staging:
      if (const Progress progress = is_due() ? chunks_->advance() : Progress::stalled;
          progress != Progress::finished) {
        return progress;
      }
      [[fallthrough]];
    case Stage::ending:
      if (--work_.transfers_left > 0) {
        return Progress::finished;
      }
      stage_ = Stage::unpacking;
      [[fallthrough]];
    case Stage::unpacking:
      break;
  }
  if (!work_.write_back()) {
    return Progress::stalled;
  }
  context_.end(work_);
  return Progress::finished;
}

Progress GpuMessage::advance() {
  const Progress progress =
      errand_.finished || stage_ == Stage::staging ? advance_stage() : Progress::stalled;
  transfer_.moved =
      std::exchange(errand_.moved, false) || transfer_.moved || progress != Progress::stalled;
  return progress;
}

}  // namespace hocket::detail
