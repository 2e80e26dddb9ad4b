#include "native/rdma/rdma_link.hpp"

#include <cstring>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "rendezvous/participant.hpp"

namespace hocket::detail {

namespace {

constexpr Duration between_questions = std::chrono::milliseconds(500);
/// A broken connection can leave operations that never complete, and with them take the buffers
/// that all links share. Nothing shows that, but a new endpoint cures it.
constexpr int answers_before_new_endpoint = 8;
/// So that a peer that has stopped holds few of the buffers that all share.
constexpr int most_posted_sends = 8;

bool is_well_formed(const ParcelHeader& header, std::size_t body) {
  const std::size_t length = header.envelope.length;
  return header.kind == ParcelHeader::Kind::loan
             ? body == 0 && length <= Endpoint::longest_read
             : header.kind < ParcelHeader::Kind::loan && body <= length;
}

}  // namespace

RdmaLink::RdmaLink(Fabric& fabric, Pins* pins, FutexEvent& wakeup,
                   std::function<void(FabricNote)> tell_peer)
    : fabric_(&fabric), pins_(pins), wakeup_(wakeup), tell_peer_(std::move(tell_peer)) {
  const auto lock = fabric.lock();
  fabric.endpoint();
  sender_.emplace(fabric, pins);
  receiver_.emplace(fabric, pins);
  restart_tally(sends_);
  restart_tally(reads_);
  sender_->add_receipt();  // To prove the fabric with.
  token_ = fabric.attach(*this);
  write_note(FabricNote::Act::ask);
}

void RdmaLink::restart_tally(std::shared_ptr<Tally>& tally) {
  if (tally) {
    tally->on_completion = nullptr;
  }
  tally = std::make_shared<Tally>(Tally{[this] {
    flush();
    wakeup_.notify();
  }});
}

void RdmaLink::write_note(FabricNote::Act act) {
  has_asked_ = has_asked_ || act == FabricNote::Act::ask;
  tell_peer_({.act = act,
              .text = fabric_->adapter().provider,
              .address = fabric_->endpoint().address(),
              .generation = fabric_->generation(),
              .token = token_,
              .received = receiver_->headway().received});
}

void RdmaLink::note_progress() {
  waiting_since_.reset();
  answers_in_vain_ = 0;
}

fi_addr_t RdmaLink::peer_address() {
  if (!far_->resolved) {
    far_->resolved = fabric_->endpoint().resolve(far_->address);
  }
  return *far_->resolved;
}

bool RdmaLink::transmit(ParcelHeader header, ByteSpan body) {
  header.token = far_->token;
  header.headway = receiver_->headway();
  if (sends_->pending >= most_posted_sends ||
      !fabric_->endpoint().send(peer_address(), std::as_bytes(std::span(&header, 1)), body,
                                sends_)) {
    return false;
  }
  owes_acknowledgement_ = false;
  promised_ = header.number > 0 ? header.headway : promised_;
  return true;
}

bool RdmaLink::succeeds(const auto& attempt) {
  try {
    return far_ && !fault_ && attempt();
  } catch (const Error& error) {  // It may be another group's thread that is polling.
    fault_ = meeting::reason_in(error);
    return false;
  }
}

bool RdmaLink::flush() {
  return !far_ || succeeds([this] {
    return sender_->flush(
        [this](const ParcelHeader& header, ByteSpan body) { return transmit(header, body); });
  });
}

void RdmaLink::send_receipt_if_owed() {
  const Headway& headway = receiver_->headway();
  if (headway.loans > promised_.loans ||
      headway.credit > promised_.credit + (rdma_link_credit / 4)) {
    promised_ = headway;
    sender_->add_receipt();
    flush();
  }
}

bool RdmaLink::poll_for(const auto& is_ready) {
  if (is_ready()) {
    return true;
  }
  flush();
  fabric_->poll();
  return is_ready();
}

bool RdmaLink::send(const Outgoing& message) {
  const auto lock = fabric_->lock();
  if (awaits_return_) {
    awaits_return_ = !poll_for([&] { return !sender_->has_loans(); });
    return !awaits_return_;
  }
  if (!poll_for([&] { return sender_->add(message); })) {
    return false;
  }
  if (!flush() && !poll_for([&] { return flush(); }) && sends_->pending == 0) {
    fabric_->hand_over();
  }
  awaits_return_ = !message.may_lend && sender_->has_just_lent();
  return !awaits_return_;
}

bool RdmaLink::has_loans() {
  const auto lock = fabric_->lock();
  return !poll_for([&] { return !sender_->has_loans(); });
}

const Envelope* RdmaLink::peek() {
  const auto lock = fabric_->lock();
  return poll_for([&] { return receiver_->next() != nullptr; }) ? &receiver_->next()->envelope
                                                                : nullptr;
}

bool RdmaLink::has_whole_message() {
  if (fabric_ == nullptr) {
    return false;
  }
  const auto lock = fabric_->lock();
  return receiver_->payload() != nullptr;
}

void RdmaLink::start_reading(std::byte* destination) {
  reads_->error = 0;
  // A key may mean other memory at another endpoint. The loan is then about to be repeated.
  was_read_refused_ = !succeeds([&] {
    return receiver_->next()->generation == far_->generation &&
           receiver_->start_reading(peer_address(), destination, reads_);
  });
  reading_from_ = was_read_refused_ ? std::nullopt : std::optional(far_->generation);
}

const std::byte* RdmaLink::fetch(std::byte* destination) {
  if (receiver_->payload() == nullptr) {
    if (!reading_from_) {
      start_reading(destination);
    }
    if (poll_for([&] { return reading_from_ && reads_->pending == 0 && reads_->error == 0; })) {
      reading_from_.reset();
      receiver_->finish_reading();
      note_progress();
      send_receipt_if_owed();
    }
  }
  return receiver_->payload();
}

bool RdmaLink::take(std::byte* destination, Stores stores) {
  const auto lock = fabric_->lock();
  const std::byte* payload = fetch(destination);
  if (payload == nullptr) {
    return false;
  }
  if (payload != destination) {
    copy_bytes(destination, payload, receiver_->next()->envelope.length, stores);
  }
  receiver_->move_on();
  send_receipt_if_owed();
  return true;
}

const std::byte* RdmaLink::view() {
  const auto lock = fabric_->lock();
  return fetch(nullptr);
}

bool RdmaLink::release() {
  const auto lock = fabric_->lock();
  receiver_->move_on();
  send_receipt_if_owed();
  return true;
}

void RdmaLink::on_message(ByteSpan message) {
  ParcelHeader header;
  if (message.size() < sizeof header) {
    return;
  }
  std::memcpy(static_cast<void*>(&header), message.data(), sizeof header);
  const ByteSpan body = message.subspan(sizeof header);
  if (!is_well_formed(header, body.size())) {
    return;
  }
  if (sender_->hear(header.headway)) {
    note_progress();
  }
  if (header.number > 0) {
    const bool is_first = receiver_->headway().received == 0;
    receiver_->add(header, body);
    owes_acknowledgement_ = true;
    if (is_first) {
      write_note(FabricNote::Act::ask);  // It may now be proven.
    }
  }
  wakeup_.notify();
}

void RdmaLink::hear(const FabricNote& note) {
  const auto lock = fabric_->lock();
  fabric_->poll();
  if (!far_ || far_->generation != note.generation) {
    far_ = {note.address, note.generation, note.token};
    restart_tally(sends_);
    sender_->rewind();
  }
  if (sender_->hear({.received = note.received})) {
    note_progress();
  }
  const bool is_answer = note.act == FabricNote::Act::answer;
  has_asked_ = has_asked_ && !is_answer;
  const TimePoint now = Clock::now();
  if (is_answer && waiting_since_ && now - *waiting_since_ >= between_questions) {
    waiting_since_ = now;
    ++answers_in_vain_;
    if (sends_->pending == 0) {  // Or else they are only slow.
      sender_->rewind();
    }
    const bool reads_from_the_past =
        reading_from_.value_or(note.generation) != note.generation && reads_->pending > 0;
    if (reads_from_the_past ||
        (answers_in_vain_ == answers_before_new_endpoint &&
         now - fabric_->opened_at() >= answers_before_new_endpoint * between_questions)) {
      fabric_->replace_endpoint();
    }
  }
  if (reads_->pending == 0 && reads_->error != 0) {
    reading_from_.reset();
    receiver_->drop_registration();
  }
  if (!is_answer) {
    if (sender_->has_loans() && sends_->pending == 0) {
      sender_->rewind();  // The peer may have only their old places.
    }
    write_note(FabricNote::Act::answer);
  }
  flush();
  fabric_->hand_over();
}

bool RdmaLink::tend(TimePoint now) {
  const bool is_reading = reads_->pending > 0 || reads_->error != 0 || was_read_refused_;
  if (!sender_->has_unacknowledged() && !is_reading && receiver_->headway().received > 0) {
    note_progress();
  } else if (!waiting_since_) {
    waiting_since_ = now;
  } else if (now - *waiting_since_ >= between_questions) {
    if (has_asked_) {
      return false;  // The peer has stopped or gone, which the mesh will sort out.
    }
    write_note(FabricNote::Act::ask);
  }
  if (was_read_refused_) {
    wakeup_.notify();
  }
  const bool is_through =
      flush() && (!owes_acknowledgement_ || !far_ || succeeds([this] { return transmit({}, {}); }));
  return was_read_refused_ || (!is_through && sends_->pending == 0);
}

void RdmaLink::on_endpoint_closing() {
  if (pins_ != nullptr) {
    pins_->clear();
  }
  sender_->drop_registrations();
  receiver_->drop_registration();
  if (reads_->pending > 0 || reads_->error != 0) {
    reading_from_.reset();
  }
  restart_tally(sends_);
  restart_tally(reads_);
  if (far_) {
    far_->resolved.reset();
  }
}

void RdmaLink::on_endpoint_replaced() {
  if (!fabric_->has_failed()) {
    sender_->rewind();
    write_note(FabricNote::Act::ask);
  }
  wakeup_.notify();
}

bool RdmaLink::is_proven() const {
  const auto lock = fabric_->lock();
  return sender_->acknowledged() > 0 && receiver_->headway().received > 0;
}

bool RdmaLink::has_undelivered() const {
  const auto lock = fabric_->lock();
  return sender_->has_unacknowledged();
}

std::optional<std::string> RdmaLink::breakage(Duration limit) const {
  const auto lock = fabric_->lock();
  if (fault_ || answers_in_vain_ * between_questions < limit) {
    return fault_;
  }
  const int error = reads_->error != 0 ? reads_->error : sends_->error;
  return fmt::format("{} has carried nothing between them for {}{}", fabric_->adapter().describe(),
                     describe_duration(limit),
                     error != 0 ? fmt::format(" ({})", libfabric().strerror(error)) : "");
}

bool RdmaLink::uses_callers_memory() const {
  return fabric_ != nullptr && (sender_->has_loans() || reading_from_ || was_read_refused_);
}

void RdmaLink::close() {
  if (fabric_ != nullptr) {
    std::exchange(fabric_, nullptr)->detach(token_);
    sends_->on_completion = reads_->on_completion = nullptr;
    sender_.reset();
    receiver_.reset();
  }
}

}  // namespace hocket::detail
