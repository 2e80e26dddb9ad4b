#include "native/rdma/adapters.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>

#include "base/errors.hpp"
#include "native/rdma/endpoint.hpp"
#include "native/rdma/libfabric.hpp"
#include "native/rdma/rdma.hpp"
#include "rendezvous/participant.hpp"

namespace hocket::detail {

namespace {

std::string_view core_of(std::string_view provider) {
  return provider.substr(0, provider.find(';'));
}

bool is_used_unasked(const Adapter& adapter) {
  return adapter.provider == "verbs;ofi_rxm" || adapter.provider == "efa" ||
         adapter.provider == "cxi";
}

std::string ip_of(const SocketAddress& address) {
  const std::string text = address.to_string();
  return text.substr(0, text.rfind(':'));
}

std::string ip_of(const fi_info& info) {
  const bool is_ip = info.addr_format == FI_SOCKADDR_IN || info.addr_format == FI_SOCKADDR_IN6;
  return is_ip && info.src_addr != nullptr
             ? ip_of(SocketAddress(static_cast<const sockaddr*>(info.src_addr), info.src_addrlen))
             : "";
}

int numa_node_of(const fi_info& info) {
  const fi_bus_attr* bus = info.nic != nullptr ? info.nic->bus_attr : nullptr;
  const std::string name = info.domain_attr->name;
  std::string folder = fmt::format("/sys/class/infiniband/{}/device", name);
  if (bus != nullptr && bus->bus_type == FI_BUS_PCI) {  // The verbs provider does not say.
    const fi_pci_attr& pci = bus->attr.pci;
    folder = fmt::format("/sys/bus/pci/devices/{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id,
                         pci.bus_id, pci.device_id, pci.function_id);
  }
  int node = anywhere;
  return std::ifstream(folder + "/numa_node") >> node ? node : anywhere;
}

/// In libfabric's order of preference.
std::vector<Adapter> offered_adapters() {
  const Libfabric& api = libfabric();
  const std::shared_ptr<fi_info> hints(api.dupinfo(nullptr), api.freeinfo);
  Endpoint::state_needs(*hints);
  fi_info* first = nullptr;
  if (api.getinfo(Libfabric::api_version, nullptr, nullptr, 0, hints.get(), &first) != 0) {
    return {};
  }
  const std::shared_ptr<fi_info> list(first, api.freeinfo);
  std::vector<Adapter> adapters;
  for (fi_info* info = first; info != nullptr; info = info->next) {
    // The providers for shared memory read a peer's memory directly, which nothing can revoke.
    const std::string_view provider = info->fabric_attr->prov_name;
    if (provider == "shm" || provider == "sm2") {
      continue;
    }
    if (provider == "efa") {  // Or it would use one of them within a host.
      info->caps = (info->caps | FI_REMOTE_COMM) & ~FI_LOCAL_COMM;
    }
    adapters.push_back({info->fabric_attr->prov_name, info->domain_attr->name, ip_of(*info),
                        numa_node_of(*info), std::shared_ptr<fi_info>(list, info)});
  }
  return adapters;
}

/// The kernel judges `mlock` as it does a registration, privileges included.
void check_memory_can_be_pinned(const Adapter& adapter) {
  constexpr std::size_t needed = Endpoint::pinned_memory_needed;
  void* range = mmap(nullptr, needed, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (range == MAP_FAILED) {
    fail_with_errno("map memory");
  }
  const bool is_refused = mlock2(range, needed, MLOCK_ONFAULT) != 0;
  munmap(range, needed);
  if (rlimit limit{}; is_refused && getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
    fail(ErrorCode::unsupported,
         "`ulimit -l` is {} KiB, and {} needs {} KiB or more; raise it, to unlimited if you can",
         limit.rlim_cur >> 10U, adapter.provider, needed >> 10U);
  }
}

/// Keeps those that pass, unless none does. Says whether any did.
bool prefer(std::vector<Adapter>& adapters, const auto& passes) {
  const bool any_passes = std::ranges::any_of(adapters, passes);
  std::erase_if(adapters, [&](const Adapter& each) { return any_passes && !passes(each); });
  return any_passes;
}

}  // namespace

bool Adapter::is_emulated() const {
  constexpr std::array<std::string_view, 4> names{"tcp", "net", "sockets", "udp"};
  return std::ranges::find(names, core_of(provider)) != names.end();
}

std::string Adapter::describe() const {
  return fmt::format("{} on {}{}{}", provider, name, ip.empty() ? "" : " at " + ip,
                     numa_node == anywhere ? "" : fmt::format(", NUMA node {}", numa_node));
}

std::vector<Adapter> usable_adapters() {
  const char* named = std::getenv("FI_PROVIDER");  // libfabric then offers no other.
  const bool is_named = named != nullptr && *named != '\0';
  std::vector<Adapter> adapters = offered_adapters();
  std::erase_if(adapters, [&](const Adapter& each) { return !is_named && !is_used_unasked(each); });
  if (adapters.empty() && is_named) {
    fail(ErrorCode::unsupported,
         "libfabric finds no device for FI_PROVIDER={}; `fi_info -t FI_EP_RDM` lists what it has",
         named);
  }
  if (adapters.empty()) {
    fail(ErrorCode::unsupported,
         "libfabric finds no RDMA device for its verbs, efa or cxi provider; verbs needs an IP "
         "address on the device, and FI_PROVIDER=tcp does without one");
  }
  prefer(adapters,
         [best = adapters.front().provider](const Adapter& each) { return each.provider == best; });
  if (!adapters.front().is_emulated()) {
    check_memory_can_be_pinned(adapters.front());
  }
  return adapters;
}

ChosenAdapter choose_adapter(std::span<const Adapter> adapters, const Peer& self) {
  std::vector<Adapter> best(adapters.begin(), adapters.end());
  const auto is_jobs = [ip = ip_of(self.tcp_address)](const Adapter& each) {
    return each.ip == ip;
  };
  if (best.front().is_emulated() && prefer(best, is_jobs)) {
    return {best.front(), "it has the address at which the job's ranks reach this one"};
  }
  // Ranks must agree on the kind of address, and each device counts once.
  prefer(best, [](const Adapter& each) { return each.ip.find('.') != std::string::npos; });
  prefer(best, [](const Adapter& each) { return !each.ip.starts_with("127."); });
  std::set<std::string> names;
  std::erase_if(best, [&](const Adapter& each) { return !names.insert(each.name).second; });
  if (best.size() == 1) {
    return {best.front(), "it is the only one"};
  }
  const int node = self.locality[0];
  const bool are_near =
      node != anywhere && prefer(best, [&](const Adapter& each) { return each.numa_node == node; });
  return {best[self.world_rank.value_or(self.pid) % best.size()],
          are_near ? "it is on this rank's NUMA node" : "ranks take the devices in turn"};
}

bool has_rdma_device() {
  return std::ranges::any_of(std::array{"/sys/class/infiniband", "/sys/class/cxi"},
                             [](const char* folder) {
                               std::error_code absent;
                               return !std::filesystem::is_empty(folder, absent) && !absent;
                             });
}

void check_rdma_available() { usable_adapters(); }

std::vector<std::string> describe_fabrics(const Peer& self) {
  std::vector<std::string> lines;
  try {
    std::set<std::string> seen;
    for (const Adapter& each : offered_adapters()) {
      if (!each.is_emulated() && seen.insert(each.provider + each.name).second) {
        lines.push_back(each.describe());
      }
    }
    const auto [adapter, reason] = choose_adapter(usable_adapters(), self);
    lines.push_back(fmt::format("\"rdma\" uses {}, as {}", adapter.describe(), reason));
  } catch (const Error& error) {
    lines.push_back("\"rdma\" cannot be used: " + meeting::reason_in(error));
  }
  return lines;
}

}  // namespace hocket::detail
