#include "native/native_channel.hpp"

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "algorithms/algorithms.hpp"
#include "base/errors.hpp"
#include "native/rdma/rdma.hpp"

namespace hocket::detail {

namespace {

/// Bounds the memory of cached plans, at about 200 bytes a step.
constexpr std::size_t most_prepared_steps = 8192;

/// The same on every rank.
bool uses_rdma(const Members& members, ChannelKind kind) {
  if (kind != ChannelKind::automatic) {
    return kind == ChannelKind::rdma;
  }
  std::set<std::uint64_t> hosts_with_devices;
  for (int rank = 0; rank < members.size(); ++rank) {
    if (members.peer(rank).has_rdma_device) {
      hosts_with_devices.insert(members.peer(rank).host);
    }
  }
  if (hosts_with_devices.size() < 2) {
    return false;
  }
  const Encryption encryption = members.mesh()->participant().settings.encryption;
  if (static std::atomic_flag has_explained; encryption == Encryption::between_hosts &&
                                             members.rank() == 0 && !has_explained.test_and_set()) {
    warn(
        "the hosts have RDMA devices, but tensors go by TCP, because RDMA cannot be encrypted; on "
        "a "
        "network that you trust, set HOCKET_ENCRYPT=0 to use them");
  }
  return encryption == Encryption::never;
}

bool uses_shm(ChannelKind kind) {
  return kind == ChannelKind::automatic || kind == ChannelKind::shm;
}

Topology topology_of(const Members& members, ChannelKind kind) {
  std::vector<Locality> localities(members.size());
  bool all_have_threads = true;
  for (int rank = 0; rank < members.size(); ++rank) {
    const Peer& peer = members.peer(rank);
    all_have_threads = all_have_threads && peer.has_threads;
    localities[rank] = peer.locality;
  }
  Topology topology(members.hosts(), uses_shm(kind), localities);
  topology.lending = topology.has_fabric = uses_rdma(members, kind);
  topology.all_have_threads = all_have_threads;
  topology.all_share_cores = members.charter().crowding.is_everywhere;
  return topology;
}

}  // namespace

NativeChannel::NativeChannel(const Members& members, Monitor& monitor, Crew& crew, ChannelKind kind)
    : members_(members),
      monitor_(monitor),
      crowded_(members.charter().crowding.ranks_per_core > 1),
      topology_(topology_of(members, kind)),
      tuner_(topology_),
      links_(members),
      shm_(members, topology_, links_, crew),
      tcp_(members, shm_.wakeup(), links_, crew),
      matcher_(members, links_, monitor),
      runner_(links_.links(Traffic::collective), crew) {
  if (kind == ChannelKind::shm && topology_.host_count() > 1) {
    fail(ErrorCode::unsupported,
         "the channel is \"shm\", but {} and {} are on different hosts; use \"auto\"",
         members.describe(0), members.describe(topology_.hosts[1].front()));
  }
  if (uses_shm(kind)) {
    links_.add(shm_);
  }
  if (topology_.has_fabric) {
    rdma_ = make_rdma_transport(members, wakeup(), links_, [this](const std::byte* byte) {
      return runner_.part_around(byte);
    });
  }
  if (rdma_) {
    links_.add(*rdma_);
  }
  if (kind == ChannelKind::automatic || kind == ChannelKind::tcp) {
    links_.add(tcp_);
  }
}

[[gnu::noinline]] NativeChannel::Prepared NativeChannel::prepare(const Call& call) {
  const Signature& signature = call.signature;
  Prepared prepared{
      signature, make_plan(call, topology_, members_.rank(), tuner_.medium()),
      reduces(signature.verb) ? find_reduce_kernel(signature.dtype, signature.op) : nullptr};
  for (const int peer : prepared.plan.peers) {
    links_.connect(peer, Traffic::collective);
  }
  return prepared;
}

void NativeChannel::forget_plans() {
  prepared_.clear();
  recent_ = {};
  precedents_ = {};
  prepared_steps_ = 0;
}

[[gnu::noinline]] NativeChannel::Prepared& NativeChannel::look_up(const Call& call) {
  // In the order of collectives, so that all ranks change their plans at the same call.
  const bool starts_lending = call.signature.verb == Verb::shared_empty && !topology_.lending;
  if (starts_lending || prepared_steps_ > most_prepared_steps) {
    topology_.lending = topology_.lending || starts_lending;
    forget_plans();
  }
  auto entry = prepared_.find(call.signature.words());
  if (entry == prepared_.end()) {
    entry = prepared_.emplace(call.signature.words(), prepare(call)).first;
    prepared_steps_ += entry->second.plan.sends.size() + entry->second.plan.receives.size();
  }
  return entry->second;
}

void NativeChannel::begin_collective() {
  shm_.start_collective();
  if (crowded_) {
    shm_.publish_core();
  }
}

void NativeChannel::start(Call& call) {
  call_ = &call;
  if (call.resizer != nullptr) [[unlikely]] {
    probe_.emplace(call, members_, links_);
    return;
  }
  is_tuning_ = tuner_.is_due(call);
  run(is_tuning_ ? tuner_.propose(call, runner_.pacer().findings()) : call);
}

void NativeChannel::run(const Call& call) {
  begin_collective();
  const Signature& signature = call.signature;
  if ((signature.traits & trait::uneven) != 0) [[unlikely]] {
    uneven_ = prepare(call);
    runner_.start(uneven_.plan, call, uneven_.kernel);
    return;
  }
  Prepared*& recent =
      recent_[(signature.root + (2U * static_cast<unsigned>(signature.verb))) % recent_.size()];
  if (recent == nullptr || recent->signature != signature) {
    recent = &look_up(call);
  }
  if (call.plain != nullptr) {
    set_precedent(call, *recent);
  }
  runner_.start(recent->plan, call, recent->kernel);
}

NativeChannel::Precedent& NativeChannel::precedent_for(const PlainCall::Shape& shape) {
  const std::uint32_t kind = static_cast<unsigned>(shape.verb) +
                             (static_cast<unsigned>(shape.op) << 4U) +
                             (static_cast<unsigned>(shape.out_dtype) << 8U);
  const std::uint32_t counts = shape.in_count + shape.out_count;
  const std::uint32_t scattered = ((kind + (counts << 13U)) * 0x9E3779B1U) >> 27U;
  return precedents_[(scattered + shape.root) % precedents_.size()];
}

[[gnu::noinline]] void NativeChannel::set_precedent(const Call& call, Prepared& prepared) {
  if (!prepared.routine) {
    prepared.routine = ShmRoutine::make(prepared.plan, call, prepared.kernel,
                                        links_.links(Traffic::collective), runner_, shm_, crowded_);
  }
  const PlainCall& plain = *call.plain;
  precedent_for(plain.shape) = {plain.shape, prepared.routine.get(),
                                call.input.first.data == plain.in,
                                call.output.first.data == plain.in};
}

Routine* NativeChannel::find_routine(const PlainCall& plain) {
  const Precedent& precedent = precedent_for(plain.shape);
  if (precedent.shape != plain.shape || precedent.routine == nullptr) {
    return nullptr;
  }
  begin_collective();
  routine_ = precedent.routine;
  routine_->rewind(precedent.input_is_in ? plain.in : plain.out,
                   precedent.output_is_in ? plain.in : plain.out, *plain.dims);
  return routine_;
}

void NativeChannel::take_over(Call& call) {
  call_ = &call;
  routine_->hand_over(call);
}

[[gnu::noinline]] Progress NativeChannel::advance_probe() {
  if (!probe_->advance()) {
    if (probe_->misfit()) {
      report(*probe_->misfit());
    }
    return Progress::stalled;
  }
  call_->resizer->fit(*call_, probe_->counts());
  probe_.reset();
  start(*call_);
  return Progress::moved;
}

[[gnu::noinline]] void NativeChannel::finish_tuning() {
  is_tuning_ = false;
  if (tuner_.settle()) {
    forget_plans();
  }
  run(*call_);
}

Progress NativeChannel::advance() {
  if (probe_) [[unlikely]] {
    return advance_probe();
  }
  const Progress progress = runner_.advance();
  shm_.wake_peers();
  if (runner_.misfit()) [[unlikely]] {
    report(*runner_.misfit());
  }
  if (rdma_ && progress == Progress::finished) [[unlikely]] {
    rdma_->end_collective();
  }
  if (is_tuning_ && progress == Progress::finished) [[unlikely]] {
    finish_tuning();
    return Progress::moved;
  }
  return progress;
}

// This is the account of last resort. If the two ranks' histories differ, the monitor finds the
// first call at which they do.
[[gnu::cold]] void NativeChannel::report(const PlanRunner::Misfit& misfit) {
  const auto& [peer, expected, found] = misfit;
  const std::string theirs =
      is_well_formed(found.signature) ? describe(found.signature) : "unknown";
  if (found.sequence != expected.sequence) {
    monitor_.suspect({peer, "which collective is next",
                      fmt::format("#{} {}", expected.sequence, describe(call_->signature)),
                      fmt::format("#{} {}", found.sequence, theirs)});
  } else if (found.digest == expected.digest && shapes_clash(found.shape, expected.shape)) {
    const std::string own =
        call_->dims.digest != 0 ? describe(call_->dims) : ", flat, with a third rank's shape";
    monitor_.suspect({peer, fmt::format("the shape in collective {}", call_->sequence),
                      describe(call_->signature) + own,
                      describe(call_->signature) + " in another shape"});
  } else if (found.digest == expected.digest &&
             !layouts_clash(found.signature.layout, expected.signature.layout)) {
    monitor_.suspect({peer,
                      fmt::format("how much rank {} sends to rank {} in collective {}", peer,
                                  members_.rank(), call_->sequence),
                      describe(expected.signature), theirs});
  } else {
    monitor_.suspect({peer, fmt::format("collective {}", call_->sequence),
                      describe(expected.signature), theirs});
  }
}

bool NativeChannel::advance_transfers(std::vector<Transfer*>& finished) {
  const bool moved = matcher_.advance(finished);
  shm_.wake_peers();
  return moved;
}

bool NativeChannel::peek(Transfer& probe) {
  const bool is_found = matcher_.peek(probe);
  shm_.wake_peers();
  return is_found;
}

Attempt NativeChannel::attempt(Transfer& transfer) {
  // A socket is polled by system calls, which the queue's own work adds little to.
  if (&links_.transport_to(transfer.peer) != &shm_) {
    return Attempt::unsuitable;
  }
  const Attempt attempt = matcher_.attempt(transfer);
  shm_.wake_peers();
  return attempt;
}

std::vector<int> NativeChannel::undelivered() {
  std::vector<int> peers = matcher_.peers_owed_data();
  for (const Transport* transport : links_.transports()) {
    std::ranges::copy_if(transport->undelivered(), std::back_inserter(peers),
                         [&](int peer) { return !monitor_.bulletin().of(peer).left_at; });
  }
  return peers;
}

Idling NativeChannel::idling() const {
  if (runner_.pacer().waits_for_port()) [[unlikely]] {
    return Idling::poll;
  }
  if (!crowded_) {
    return Idling::spin;
  }
  return !probe_ && runner_.waits_only_for_other_cores() ? Idling::spin_briefly : Idling::yield;
}

void NativeChannel::prepare_to_sleep() {
  for (const int peer : links_.tagged_peers()) {
    if (monitor_.bulletin().of(peer).left_at) {
      links_.transport_to(peer).on_departure(peer);
    }
  }
  matcher_.nudge_peers();
  for (Transport* transport : links_.transports()) {
    for (const auto& [peer, reason] : transport->broken_links()) {
      monitor_.suspect_link(peer, reason);
    }
    transport->prepare_to_sleep();
  }
}

void NativeChannel::cancel() { std::ranges::for_each(links_.transports(), &Transport::cancel); }

void NativeChannel::close() {
  if (rdma_) {
    rdma_->close();
  }
  tcp_.close();
  shm_.close();  // It has a segment even if it has no links.
}

Tensor NativeChannel::allocate_shared(const Sizes& sizes, DType dtype) {
  return shm_.regions().allocate(sizes, dtype);
}

std::string_view NativeChannel::transport_to(int peer) const {
  return links_.transport_to(peer).name();
}

void NativeChannel::on_message(int peer, const Message& message, const Descriptor& attached) {
  if (std::holds_alternative<Nudge>(message)) {
    matcher_.on_nudge(peer);
  }
  for (Transport* transport : links_.transports()) {
    transport->on_message(peer, message, attached);
  }
}

void NativeChannel::on_stream(int peer, Stream stream, Conduit conduit) {
  tcp_.on_stream(peer, stream, std::move(conduit),
                 [this, peer](const std::string& reason) { monitor_.hear_of_break(peer, reason); });
}

}  // namespace hocket::detail
