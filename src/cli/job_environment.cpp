#include "cli/job_environment.hpp"

#include <netinet/in.h>

#include <cstdlib>
#include <string>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "net/keys.hpp"
#include "net/socket.hpp"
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

}  // namespace

detail::Descriptor export_job_variables(int ranks) {
  detail::Descriptor port_holder = reserve_port();
  setenv("MASTER_ADDR", "127.0.0.1", 1);
  export_number({"MASTER_PORT"}, detail::SocketAddress::local_end_of(port_holder).port());
  export_number({"WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"}, ranks);
  export_number({"GROUP_RANK"}, 0);
  export_number({"GROUP_WORLD_SIZE"}, 1);
  setenv("ROLE_NAME", "default", 1);
  unsetenv("TORCHELASTIC_USE_AGENT_STORE");  // An outer torchrun's store is not on our port.

  export_unless_set("HOCKET_SECRET", fresh_secret());
  export_unless_set("PYTHONUNBUFFERED", "1");
  if (ranks > 1) {
    export_unless_set("OMP_NUM_THREADS", "1");
  }
  return port_holder;
}

void export_rank_variables(int rank) { export_number({"RANK", "LOCAL_RANK", "ROLE_RANK"}, rank); }

}  // namespace hocket::cli
