#include "staging/gpu_message.hpp"

namespace hocket::detail {

namespace {

/// Up to this size a send returns without its receive, as on the CPU.
constexpr std::size_t largest_unanswered_bytes = std::size_t{64} << 10U;
/// Each offer has two tags, and tags have 31 bits.
constexpr std::uint32_t offer_ids = 1U << 30U;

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

GpuMessage::GpuMessage(GpuContext& context, std::span<GpuPair> pairs, Transfer& transfer,
                       GpuWork& work)
    : context_(context), pairs_(pairs), transfer_(transfer), work_(work) {
  if (is_send()) {
    offer_ = {transfer.signature, pair().offers_made++ % offer_ids, context.card};
  }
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
  context_.host.post(errand_);
}

void GpuMessage::pass_forth(void* data, std::size_t bytes) {
  post({bytes, -1 - (2 * static_cast<int>(offer_.id)), transfer_.signature.verb}, data);
}

void GpuMessage::pass_back(void* data, std::size_t bytes) {
  post({bytes, -2 - (2 * static_cast<int>(offer_.id)), is_send() ? Verb::recv : Verb::send}, data);
}

bool GpuMessage::withdraw() {
  if (stage_ != Stage::offering || errand_.finished || !context_.host.withdraw(errand_)) {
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
  transfer_.peer = errand_.peer;
  offer_.id %= offer_ids;
  if (sent.count != transfer_.signature.count || sent.dtype != transfer_.signature.dtype) {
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
  if (needs_answer() && context_.suits_nccl(std::array{offer_.card, context_.card})) {
    answer_.is_for_nccl = 1;
    give_turn();
  }
  return true;
}

void GpuMessage::give_turn() {
  if (leads()) {
    answer_.turn = pair().turns_given++;
    if (pair().lane == nullptr) {
      answer_.clique_id = context_.nccl->make_id();
      pair().lane = &context_.join(answer_.clique_id, 0, 2);
    }
  }
}

void GpuMessage::take_route() {
  if (answer_.is_for_nccl == 0) {
    work_.note_staging();
    chunks_ = std::make_unique<Chunks>(*this);
    stage_ = Stage::staging;
    return;
  }
  stage_ = Stage::ordering;
  if (is_send() == leads()) {  // The answer came from the other rank, so it held no turn.
    give_turn();
    pass_forth(&answer_, sizeof answer_);
  }
}

bool GpuMessage::launch() {
  if (pair().turns_launched != answer_.turn || pair().lane == nullptr) {
    return false;
  }
  const auto& [stream, clique] = *pair().lane;
  if (!clique->is_ready()) {
    context_.expect_news();
    return false;
  }
  if (!std::exchange(is_launching_, true)) {
    stream.wait(work_.called());
    clique->launch(transfer_, leads() ? 1 : 0);
    return true;
  }
  carried_ = work_.note_launch(stream);
  ++pair().turns_launched;
  stage_ = Stage::in_nccl;
  return true;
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
      if (needs_answer()) {
        pass_back(&answer_, sizeof answer_);
      }
      stage_ = Stage::answering;
      return Progress::moved;
    case Stage::answering:
      take_route();
      return Progress::moved;
    case Stage::ordering:
      if (!leads() && answer_.turn == 0 && pair().lane == nullptr) {
        pair().lane = &context_.join(answer_.clique_id, 1, 2);
      }
      stage_ = Stage::launching;
      return Progress::moved;
    case Stage::launching:
      return launch() ? Progress::moved : Progress::stalled;
    case Stage::in_nccl:
      if (!is_due() || !pair().lane->clique->has_reached(carried_.value())) {
        context_.expect_news_for_caller();
        return Progress::stalled;
      }
      // NCCL may still hold the data when a send's event completes, and would lose it on closing.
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
