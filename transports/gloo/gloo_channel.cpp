// Gloo trusts its caller: a message that is too long ends the process, and one that is too short
// passes in silence. So a native channel carries a description of each collective to every rank
// first, and a rank lets Gloo near its buffers only when all descriptions fit its own.
//
// Sends and receives stay on the native channel. Gloo's cannot return before their partner is
// posted, be tested for completion, or be taken back. So do scans, which Gloo lacks, and integer
// averages, whose sums it would wrap.

#include "gloo/gloo_channel.hpp"

#include <algorithm>
#include <stdexcept>
#include <thread>
#include <utility>

#include "base/errors.hpp"
#include "failure/explain.hpp"
#include "gloo/gloo_collectives.hpp"
#include "gloo/gloo_parts.hpp"
#include "kernels/reduce.hpp"

namespace hocket::detail {

namespace {

/// A broken connection nearly always means that its other end has died or failed. The monitor gets
/// this long to learn which, before Gloo's own account is taken.
constexpr Duration wait_for_true_cause = std::chrono::seconds(2);

/// What one rank tells another before each collective.
struct Intent {
  Record call;
  std::uint64_t bytes_sent = 0;  ///< To that rank, where only the two of them know.
  std::uint64_t is_flat = 0;
};

/// Digests alone do not do, as the phases of one collective have the same.
Signature shared_part_of(Signature signature) {
  signature.count = has_pairwise_sizes(signature.verb) ? 0 : signature.count;
  signature.traits &= ~trait::uneven;
  signature.layout = 0;
  return signature;
}

class GlooChannel final : public ChannelLayer, public CollectiveRunner {
 public:
  GlooChannel(DataChannel& channel, Monitor& monitor)
      : members_(monitor.bulletin().members),
        monitor_(monitor),
        native_(*std::exchange(channel.collectives, this)),
        own_intents_(members_.size()),
        their_intents_(members_.size()),
        worker_(channel.wakeup, [this] { drop_context(); }) {}

  void start(Call& call) override;
  Progress advance() override;
  std::vector<int> awaited() override;
  [[nodiscard]] Idling idling() const override {
    return worker_.is_busy() ? Idling::sleep : Idling::yield;
  }

  void cancel() override { worker_.stop(); }
  void close() override { worker_.join(); }

 private:
  /// `listening` and `introducing` are for the first collective only.
  enum class Phase { comparing, listening, introducing, running, natively, disagreeing };

  template <class Item>
  void exchange(std::vector<Item>& own, std::vector<Item>& theirs);
  Progress advance_worker();
  [[nodiscard]] std::optional<Disagreement> find_disagreement();
  void fit_output();
  [[nodiscard]] bool is_on_native() const {
    return phase_ == Phase::comparing || phase_ == Phase::introducing || phase_ == Phase::natively;
  }
  void listen();
  void drop_context();
  void run();

  const Members& members_;
  Monitor& monitor_;
  CollectiveRunner& native_;
  Call* call_ = nullptr;
  Phase phase_ = Phase::comparing;
  Call exchange_;
  std::vector<Intent> own_intents_;
  std::vector<Intent> their_intents_;
  std::optional<TimePoint> broken_since_;

  // The worker's while it is busy.
  std::vector<GlooAddress> own_addresses_;
  std::vector<GlooAddress> their_addresses_;
  GlooContext context_;
  bool is_connected_ = false;
  std::vector<std::byte> scratch_;
  GlooWorker worker_;
};

/// Starts to swap one item with every rank. These calls are alike whatever the user's are, so the
/// native channel finds no fault with them.
template <class Item>
void GlooChannel::exchange(std::vector<Item>& own, std::vector<Item>& theirs) {
  exchange_.signature = {.count = sizeof(Item), .verb = Verb::all_to_all};
  exchange_.input.first = {reinterpret_cast<std::byte*>(own.data()), sizeof(Item)};
  exchange_.output.first = {reinterpret_cast<std::byte*>(theirs.data()), sizeof(Item)};
  ++exchange_.sequence;
  native_.start(exchange_);
}

void GlooChannel::start(Call& call) {
  call_ = &call;
  const bool is_flat =
      call.resizer == nullptr && has_flat_parts(call, members_.rank(), members_.size());
  for (int peer = 0; peer < members_.size(); ++peer) {
    own_intents_[peer] = {{call.sequence, call.digest, call.signature, call.dims},
                          part_sent(call, members_.rank(), peer).size(),
                          is_flat ? 1U : 0U};
  }
  phase_ = Phase::comparing;
  exchange(own_intents_, their_intents_);
}

std::optional<Disagreement> GlooChannel::find_disagreement() {
  const Record& own = own_intents_.front().call;
  for (int peer = 0; peer < members_.size(); ++peer) {
    const Intent& intent = their_intents_[peer];
    if (!is_well_formed(intent.call.signature)) {
      fail(ErrorCode::system, "rank {} sent a malformed message", peer);
    }
    if (intent.call.digest != own.digest ||
        shared_part_of(intent.call.signature) != shared_part_of(own.signature) ||
        layouts_clash(intent.call.signature.layout, own.signature.layout) ||
        shapes_clash(intent.call.dims.digest, own.dims.digest)) {
      return disagreement_between(peer, own, intent.call);
    }
  }
  if (call_->resizer != nullptr) {
    fit_output();
  }
  // A rank that finds nothing here may go ahead: Gloo sends no data until its receive is posted.
  for (int peer = 0; peer < members_.size(); ++peer) {
    const std::size_t expected = part_received(*call_, members_.rank(), peer).size();
    if (const std::size_t sent = their_intents_[peer].bytes_sent; sent != expected) {
      const auto describe_part = [&](std::size_t bytes) {
        return describe(own.signature.with_count(bytes / element_size(own.signature.dtype)));
      };
      return Disagreement{peer,
                          fmt::format("how much rank {} sends to rank {} in collective {}", peer,
                                      members_.rank(), own.sequence),
                          describe_part(expected), describe_part(sent)};
    }
  }
  return std::nullopt;
}

void GlooChannel::fit_output() {
  const Signature& signature = call_->signature;
  std::vector<std::uint64_t> counts;
  for (int peer = 0; peer < members_.size(); ++peer) {
    if (signature.verb == Verb::gather || peer == signature.root) {
      counts.push_back(their_intents_[peer].bytes_sent / element_size(signature.dtype));
    }
  }
  call_->resizer->fit(*call_, counts);
}

void GlooChannel::listen() {
  phase_ = Phase::listening;
  own_addresses_.resize(members_.size());
  their_addresses_.resize(members_.size());
  worker_.start([this, own = members_.peer(members_.rank()).tcp_address] {
    context_ = open_gloo_context(worker_, own, members_.rank(), own_addresses_);
  });
}

void GlooChannel::drop_context() {
  if (context_ && !is_connected_) {
    std::this_thread::sleep_for(gloo_connecting_grace);
  }
  context_.reset();
}

void GlooChannel::run() {
  const bool connects = std::exchange(phase_, Phase::running) == Phase::introducing;
  const bool flat = std::all_of(their_intents_.begin(), their_intents_.end(),
                                [](const Intent& intent) { return intent.is_flat != 0; });
  worker_.start([this, connects, flat] {
    if (connects) {
      connect_gloo_context(worker_, *context_, their_addresses_);
      is_connected_ = true;
    }
    run_on_gloo(context_, *call_, flat, scratch_);
  });
}

Progress GlooChannel::advance_worker() {
  if (worker_.is_busy()) {
    return worker_.take_progress() ? Progress::moved : Progress::stalled;
  }
  const std::optional<std::string>& failure = worker_.failure();
  if (!failure) {
    return Progress::finished;
  }
  broken_since_ = broken_since_.value_or(Clock::now());
  if (phase_ == Phase::listening || Clock::now() - *broken_since_ >= wait_for_true_cause) {
    throw std::runtime_error("Gloo reports: " + *failure);
  }
  return Progress::stalled;
}

Progress GlooChannel::advance() {
  if (phase_ == Phase::disagreeing) {
    return Progress::stalled;
  }
  const Progress progress = is_on_native() ? native_.advance() : advance_worker();
  if (progress != Progress::finished || phase_ == Phase::running || phase_ == Phase::natively) {
    return progress;
  }
  if (phase_ == Phase::listening) {
    phase_ = Phase::introducing;
    exchange(own_addresses_, their_addresses_);
  } else if (const std::optional<Disagreement> disagreement = find_disagreement()) {
    phase_ = Phase::disagreeing;
    monitor_.suspect(*disagreement);
  } else if (const Signature& own = call_->signature;
             is_scan(own.verb) || is_integer_average(own.dtype, own.op)) {
    phase_ = Phase::natively;
    native_.start(*call_);
  } else if (context_) {
    run();
  } else {
    listen();
  }
  return Progress::moved;
}

std::vector<int> GlooChannel::awaited() {
  if (is_on_native()) {
    return native_.awaited();
  }
  const int peer = worker_.awaited();
  return {peer == GlooWorker::nobody ? members_.rank() : peer};
}

}  // namespace

void add_gloo(DataChannel& channel, Monitor& monitor) {
  channel.push(std::make_unique<GlooChannel>(channel, monitor));
}

}  // namespace hocket::detail
