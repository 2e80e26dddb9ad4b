#include "cli/job_environment.hpp"

#include <netinet/in.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "net/keys.hpp"
#include "net/socket.hpp"
#include "rendezvous/invitation.hpp"
#include "rendezvous/launchers/reports.hpp"
#include "rendezvous/participant.hpp"

namespace hocket::cli {

namespace {

/// A socket that is bound but does not listen keeps the system from giving its port away, while
/// SO_REUSEADDR lets rank 0 listen there. It takes the wildcard because PyTorch's store does.
detail::Descriptor reserve_port() {
  for (const int family : {AF_INET6, AF_INET}) {
    auto holder =
        detail::Descriptor::open([&] { return socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0); });
    const int on = 1;
    const int off = 0;
    setsockopt(holder.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(holder.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    const sockaddr_in6 wildcard{.sin6_family = static_cast<sa_family_t>(family)};
    if (bind(holder.get(), reinterpret_cast<const sockaddr*>(&wildcard), sizeof wildcard) == 0) {
      return holder;
    }
  }
  detail::fail_with_errno("reserve a port for the job");
}

std::string fresh_secret() {
  return std::string(detail::meeting::made_up_secret_prefix) +
         detail::to_hex(detail::random_bytes(32));
}

void export_number(std::initializer_list<const char*> names, int number) {
  for (const char* name : names) {
    setenv(name, std::to_string(number).c_str(), 1);
  }
}

void export_unless_set(const char* name, const std::string& value) {
  const char* present = std::getenv(name);
  if (present == nullptr || detail::trimmed(present).empty()) {
    setenv(name, value.c_str(), 1);
  }
}

/// That may be this launcher's last start, too.
void forget_outer_job() {
  using detail::meeting::variable;
  if (variable("HOCKET_SECRET").text.starts_with(detail::meeting::made_up_secret_prefix)) {
    unsetenv("HOCKET_SECRET");
  }
  if (variable(detail::desk_variable) &&
      detail::Invitation::from_text(variable("HOCKET_INIT_METHOD").text)) {
    unsetenv("HOCKET_INIT_METHOD");
  }
  for (const char* name :
       {"TORCHELASTIC_ERROR_FILE", "TORCHELASTIC_MAX_RESTARTS", "TORCHELASTIC_RESTART_COUNT",
        "TORCHELASTIC_RUN_ID", "TORCHELASTIC_USE_AGENT_STORE"}) {
    unsetenv(name);
  }
}

}  // namespace

detail::Descriptor export_job_variables(int ranks, int restarts_so_far, int most_restarts) {
  forget_outer_job();
  setenv(detail::desk_variable, detail::to_hex(detail::random_bytes(8)).c_str(), 1);
  if (most_restarts > 0) {
    export_number({"TORCHELASTIC_RESTART_COUNT"}, restarts_so_far);
    export_number({"TORCHELASTIC_MAX_RESTARTS"}, most_restarts);
    setenv("TORCHELASTIC_RUN_ID", fmt::format("hocket-{}", getpid()).c_str(), 1);
  }
  detail::Descriptor port_holder = reserve_port();
  setenv("MASTER_ADDR", "127.0.0.1", 1);
  export_number({"MASTER_PORT"}, detail::SocketAddress::local_end_of(port_holder).port());
  export_number({"WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"}, ranks);
  export_number({"GROUP_RANK"}, 0);
  export_number({"GROUP_WORLD_SIZE"}, 1);
  setenv("ROLE_NAME", "default", 1);

  export_unless_set("HOCKET_SECRET", fresh_secret());
  export_unless_set("PYTHONUNBUFFERED", "1");
  if (ranks > 1) {
    export_unless_set("OMP_NUM_THREADS", "1");
  }
  return port_holder;
}

void export_rank_variables(int rank) { export_number({"RANK", "LOCAL_RANK", "ROLE_RANK"}, rank); }

}  // namespace hocket::cli
