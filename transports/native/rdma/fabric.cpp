#include "native/rdma/fabric.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "base/errors.hpp"
#include "base/thread.hpp"
#include "base/wire.hpp"
#include "net/keys.hpp"
#include "rendezvous/participant.hpp"

namespace hocket::detail {

namespace {

/// While callers poll, the thread keeps off the signal, which would wake it with every message.
constexpr Duration between_looks_at_callers = std::chrono::milliseconds(2);
constexpr Duration between_tendings = std::chrono::milliseconds(100);
// For what gives no signal.
constexpr Duration shortest_nap = std::chrono::microseconds(100);
constexpr Duration longest_nap = std::chrono::milliseconds(10);
/// A signal can stay raised: release 1.17's net provider never lowers it.
constexpr int most_false_alarms = 256;

}  // namespace

std::shared_ptr<Fabric> Fabric::on(const Adapter& adapter) {
  struct Table {
    std::mutex mutex;
    std::map<std::string, std::weak_ptr<Fabric>> open;
  };
  // It must outlast the static destructors. A forked child has none of its parent's threads.
  static Table* table = [] {
    pthread_atfork(nullptr, nullptr, [] { table = new Table; });
    return new Table;
  }();
  const std::lock_guard lock(table->mutex);
  std::weak_ptr<Fabric>& known = table->open[adapter.describe()];
  std::shared_ptr<Fabric> fabric = known.lock();
  if (!fabric) {
    known = fabric = std::make_shared<Fabric>(adapter);
  }
  return fabric;
}

Fabric::Fabric(Adapter adapter)
    : adapter_(std::move(adapter)),
      endpoint_(std::make_unique<Endpoint>(adapter_)),
      opened_at_(Clock::now()),
      last_event_(opened_at_),
      bell_(Descriptor::open([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {
  if (!bell_) {
    fail_with_errno("make an eventfd");
  }
  thread_ = start_helper_thread("hocket-fabric", [this] { keep_watch(); });
}

Fabric::~Fabric() {
  is_stopping_ = true;
  hand_over();
  thread_.join();
}

void Fabric::hand_over() {
  was_polled_ = false;
  eventfd_write(bell_.get(), 1);
}

Fabric::Token Fabric::attach(Client& client) {
  const Token token = *decode<Token>(random_bytes(sizeof(Token)));
  clients_[token] = &client;
  return token;
}

Endpoint& Fabric::endpoint() {
  if (failure_) [[unlikely]] {
    fail(ErrorCode::system, "{}", *failure_);
  }
  return *endpoint_;
}

bool Fabric::receive() {
  return endpoint().poll([this](ByteSpan message) {
    Token token = 0;
    std::memcpy(&token, message.data(), sizeof token);
    if (const auto client = clients_.find(token); client != clients_.end()) {
      client->second->on_message(message);
    }
  });
}

bool Fabric::tend() {
  is_tending_due_.store(false, std::memory_order_relaxed);
  const TimePoint now = Clock::now();
  bool wants_retry = false;
  for (const auto& [token, client] : clients_) {
    wants_retry = client->tend(now) || wants_retry;
  }
  return wants_retry;
}

void Fabric::poll() {
  was_polled_.store(true, std::memory_order_relaxed);
  receive();
  if (is_tending_due_.load(std::memory_order_relaxed)) [[unlikely]] {
    tend();
  }
}

void Fabric::change_endpoint_to(std::unique_ptr<Endpoint> next) {
  if (endpoint_) {
    endpoint_->stop_early();
  }
  for (const auto& [token, client] : clients_) {
    client->on_endpoint_closing();
  }
  for (Stage& stage : stages_) {
    stage.registration.reset();
  }
  endpoint_ = std::move(next);
  ++generation_;
  opened_at_ = Clock::now();
  for (const auto& [token, client] : clients_) {
    client->on_endpoint_replaced();
  }
  hand_over();
}

void Fabric::replace_endpoint() noexcept {
  std::unique_ptr<Endpoint> next;
  try {
    // While the old one is open, so that its address cannot lead a late reader to the new one.
    next = failure_ ? nullptr : std::make_unique<Endpoint>(adapter_);
  } catch (const std::exception& error) {
    failure_ = meeting::reason_in(error);
  }
  change_endpoint_to(std::move(next));
}

Fabric::StageLease Fabric::take_stage() {
  const auto free = std::ranges::find(stages_, false, &Stage::is_taken);
  Stage& stage = free != stages_.end() ? *free : stages_.emplace_back();
  stage.is_taken = true;
  return StageLease(&stage);
}

const std::shared_ptr<Registration>& Fabric::registration_of(Stage& stage) {
  if (!stage.registration) {
    stage.registration = endpoint().register_own(stage.bytes, FI_READ | FI_REMOTE_READ);
  }
  return stage.registration;
}

Fabric::Pause Fabric::stand_in() {
  const std::lock_guard lock(mutex_);
  if (failure_) {
    return {longest_wait};
  }
  try {
    if (receive()) {
      last_event_ = Clock::now();
      false_alarms_ = 0;
      return {};
    }
    const std::optional<int> signal =
        false_alarms_ < most_false_alarms ? endpoint().signal() : std::nullopt;
    const bool needs_timer = tend() || !signal;
    if (signal && !endpoint().arm_signal()) {
      ++false_alarms_;
      return {};
    }
    return {needs_timer ? std::clamp((Clock::now() - last_event_) / 8, shortest_nap, longest_nap)
                        : between_tendings,
            signal};
  } catch (const std::exception& error) {
    failure_ = meeting::reason_in(error);
    change_endpoint_to(nullptr);
    return {};
  }
}

void Fabric::keep_watch() {
  while (!is_stopping_) {
    is_tending_due_ = true;
    const Pause pause = was_polled_.exchange(false) ? Pause{between_looks_at_callers} : stand_in();
    if (pause.longest > Duration()) {
      const auto seconds = std::chrono::floor<std::chrono::seconds>(pause.longest);
      const timespec limit{seconds.count(), (pause.longest - seconds).count()};
      std::array<pollfd, 2> watched{
          {{bell_.get(), POLLIN, 0}, {pause.signal.value_or(-1), POLLIN, 0}}};
      ppoll(watched.data(), watched.size(), &limit, nullptr);
      false_alarms_ += watched[1].revents != 0 ? 1 : 0;
      if (eventfd_t rings = 0; watched[0].revents != 0) {
        eventfd_read(bell_.get(), &rings);
      }
    }
  }
}

}  // namespace hocket::detail
