#include "cli/front_desk.hpp"

#include "base/wire.hpp"
#include "net/own_user.hpp"
#include "rendezvous/stream.hpp"

namespace hocket::cli {

std::vector<detail::Report> FrontDesk::take_reports() {
  std::vector<detail::Report> reports;
  const auto has_finished = [&](Caller& caller) {
    using detail::meeting::Io;
    Io result = Io::done;
    while (result == Io::done) {
      result = detail::meeting::receive_up_to(caller.socket.get(), caller.bytes,
                                              caller.bytes.size() + 4096, {});
    }
    if (const auto report = detail::decode<detail::Report>(caller.bytes)) {
      reports.push_back(*report);
      return true;
    }
    return result == Io::closed;
  };
  callers_.remove_if(has_finished);
  while (detail::Descriptor socket = detail::accept_from(listener_)) {
    if (Caller caller{std::move(socket)};
        detail::leads_to_own_user(caller.socket) && !has_finished(caller)) {
      callers_.push_back(std::move(caller));
    }
  }
  return reports;
}

}  // namespace hocket::cli
