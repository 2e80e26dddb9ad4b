#include "mesh/status_desk.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/wire.hpp"
#include "net/own_user.hpp"

namespace hocket::detail {

namespace {

void send_when_complete(EventLoop& loop, const std::weak_ptr<Connection>& caller,
                        const std::shared_ptr<StatusDesk::Draft>& draft, int turns_left) {
  loop.post_after(std::chrono::milliseconds(10), [&loop, caller, draft, turns_left] {
    if (const std::shared_ptr<Connection> connection = caller.lock()) {
      draft->is_complete() || turns_left == 0
          ? connection->send(draft->encoded())
          : send_when_complete(loop, caller, draft, turns_left - 1);
    }
  });
}

}  // namespace

void StatusDesk::Draft::add(std::size_t group, Notes notes) {
  notes.recent.clear();
  notes.decision.reset();
  const std::scoped_lock lock(mutex_);
  report_.groups[group].notes = std::move(notes);
  ++added_;
}

bool StatusDesk::Draft::is_complete() {
  const std::scoped_lock lock(mutex_);
  return added_ == report_.groups.size();
}

std::string StatusDesk::Draft::encoded() {
  const std::scoped_lock lock(mutex_);
  return encode(report_);
}

SocketAddress status_door_of(const Peer& process) {
  return SocketAddress::abstract_unix(
      fmt::format("{}{}-{:x}", status_door_prefix, process.pid, process.id));
}

StatusDesk::StatusDesk(EventLoop& loop, const Peer& self, Handlers handlers)
    : loop_(loop), handlers_(std::move(handlers)) {
  // A job is no worse off where the system refuses it a door.
  if (Descriptor listener = listen_on(status_door_of(self))) {
    door_.emplace(loop, std::move(listener), status_door_key(),
                  Acceptor::Handlers{
                      [this](std::shared_ptr<Connection> caller) { on_call(std::move(caller)); }});
  }
}

void StatusDesk::on_call(std::shared_ptr<Connection> connection) {
  if (leads_to_own_user(connection->socket())) {
    keep(std::move(connection), true);
  }
}

void StatusDesk::keep(std::shared_ptr<Connection> connection, bool may_ask) {
  const auto entry = callers_.insert(callers_.end(), std::move(connection));
  (*entry)->set_handlers({
      .on_frame =
          [this, entry, may_ask](const std::string& frame, Descriptor /*attached*/) {
            if (may_ask && frame.empty()) {
              (*entry)->send(encode(handlers_.introduce()));
            } else if (may_ask) {
              std::shared_ptr<Connection> caller = std::move(*entry);
              callers_.erase(entry);
              handlers_.report(std::move(caller));
            }
          },
      .on_end = [this, entry](Connection::Ending, int) { callers_.erase(entry); },
  });
}

std::shared_ptr<StatusDesk::Draft> StatusDesk::begin_report(std::shared_ptr<Connection> connection,
                                                            StatusReport report) {
  constexpr int turns_for_busy_groups = 25;
  auto draft = std::make_shared<Draft>(std::move(report));
  send_when_complete(loop_, connection, draft, turns_for_busy_groups);
  keep(std::move(connection), false);
  return draft;
}

}  // namespace hocket::detail
