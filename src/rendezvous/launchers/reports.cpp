#include "rendezvous/launchers/reports.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/text.hpp"
#include "base/wire.hpp"
#include "net/own_user.hpp"
#include "rendezvous/stream.hpp"
#include "rendezvous/variables.hpp"

namespace hocket::detail {

using meeting::variable;

SocketAddress launchers_desk() {
  return SocketAddress::abstract_unix(fmt::format("hocket-run-{}-{}-{}", protocol_version,
                                                  variable(desk_variable).text,
                                                  variable("MASTER_PORT").text));
}

bool is_launchers_size(int size) { return parse_integer(variable("WORLD_SIZE").text) == size; }

void tell_launcher(Report report) {
  const Descriptor desk =
      variable(desk_variable) ? start_connecting(launchers_desk()) : Descriptor();
  if (desk && leads_to_own_user(desk)) {
    report.rank = static_cast<int>(parse_integer(variable("RANK").text).value_or(-1));
    report.pid = getpid();
    meeting::send_all(desk.get(), encode(report), {});
  }
}

}  // namespace hocket::detail
