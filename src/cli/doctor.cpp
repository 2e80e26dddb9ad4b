#include "cli/doctor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "api/inspect.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "cli/doctor_warnings.hpp"
#include "cli/stopwatch.hpp"
#include "hocket/hocket.hpp"
#include "mesh/joining/meeting.hpp"

namespace hocket::cli {

namespace {

using Pair = std::array<int, 2>;
using Hosts = std::vector<std::vector<int>>;
using Views = std::vector<detail::PeerView>;

/// What one end of a link tells rank 0.
struct LinkReport {
  double latency = 0;
  double bandwidth = 0;
  bool needs_several_flows = false;
  bool failed = false;
  std::array<char, 1000> text{};  // The transport, or the error.
};

/// Ten minutes is too long to wait for a diagnosis.
detail::Duration patience() {
  const char* chosen = std::getenv("HOCKET_TIMEOUT");
  return chosen != nullptr && !detail::trimmed(chosen).empty()
             ? detail::resolve_settings({}).timeout
             : std::chrono::seconds(20);
}

/// Enough for both ends of a link to give up, find out why and say so.
detail::Duration longest_turn() {
  return std::min<detail::Duration>(patience(), std::chrono::hours(1)) * 2 +
         std::chrono::seconds(10);
}

Hosts ranks_by_host(const Views& views) {
  Hosts hosts;
  for (int rank = 0; rank < std::ssize(views); ++rank) {
    hosts.resize(std::max<std::size_t>(hosts.size(), views[rank].host + 1));
    hosts[views[rank].host].push_back(rank);
  }
  return hosts;
}

/// One link inside each host and one between any two. Among many hosts, each is tried only against
/// the first and the next, so that the time taken grows linearly.
std::vector<Pair> links_to_try(const Hosts& hosts) {
  constexpr std::size_t few_hosts = 16;
  std::vector<Pair> links;
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    if (hosts[host].size() > 1) {
      links.push_back({hosts[host][0], hosts[host][1]});
    }
    for (std::size_t other = host + 1; other < hosts.size(); ++other) {
      if (hosts.size() <= few_hosts || host == 0 || other == host + 1) {
        links.push_back({hosts[host][0], hosts[other][0]});
      }
    }
  }
  return links;
}

double one_way_seconds(Communicator& pair, std::size_t bytes, std::optional<int> round_trips = {}) {
  std::vector<std::byte> message(bytes);
  const auto pass_from = [&](int sender) {
    pair.rank() == sender ? pair.send(message, 1 - sender) : void(pair.recv(message, sender));
  };
  const auto round_trip = [&] {
    pass_from(0);
    pass_from(1);
  };
  round_trip();
  return seconds_per_call(pair, round_trip, round_trips) / 2;
}

/// Uses a group of its own, so that a broken link does not end the examination.
LinkReport try_link(Communicator& world, Pair ends, const Views& of_world) {
  constexpr std::size_t large = 4 << 20;
  LinkReport report;
  try {
    world.set_timeout(patience());
    Communicator pair = world.subgroup({ends[0], ends[1]});
    report.latency = one_way_seconds(pair, 8);
    report.bandwidth = large / one_way_seconds(pair, large);
    // A link takes a while to find out whether more flows pay, so one stands for all.
    if (of_world[ends[0]].host == 0 && of_world[ends[1]].host == 1) {
      constexpr double seconds_each_way = 0.5;
      const int round_trips = 1 + static_cast<int>(seconds_each_way * report.bandwidth / large);
      report.bandwidth = large / one_way_seconds(pair, large, round_trips);
    }
    const Views views = detail::inspect(pair);
    report.needs_several_flows = views[1 - pair.rank()].needs_several_flows;
    views[1 - pair.rank()].transport.copy(report.text.data(), report.text.size() - 1);
  } catch (const Error& error) {
    report.failed = true;
    std::string_view(error.what()).copy(report.text.data(), report.text.size() - 1);
  }
  return report;
}

void print_hosts(const Hosts& hosts, const Views& views) {
  fmt::print("hosts:\n");
  for (const std::vector<int>& ranks : hosts) {
    const detail::PeerView& first = views[ranks.front()];
    fmt::print("  {} ({}): {}\n", first.host_name, first.address, detail::describe_ranks(ranks));
  }
}

void print_link_advice(Pair ends, const Views& views) {
  fmt::print(
      "  Rank {} listens at {} and rank {} at {}.\n"
      "  - If one host has no route to the other's address, set HOCKET_INTERFACE to an interface\n"
      "    on a network that they share.\n"
      "  - If a firewall is in the way, open one port per rank and set HOCKET_PORT_RANGE to "
      "them.\n",
      ends[0], views[ends[0]].address, ends[1], views[ends[1]].address);
}

/// Rank 0 calls the links up one at a time, so that they do not slow or time out each other.
/// Returns, on rank 0, whether the link works.
bool examine_link(Communicator& world, Pair ends, const Views& views, detail::Duration turn_wait) {
  const int rank = world.rank();
  char go = 0;
  if (rank == 0) {
    fmt::print("  rank {} ({}) and rank {} ({}): ", ends[0], views[ends[0]].host_name, ends[1],
               views[ends[1]].host_name);
    std::fflush(stdout);
    world.batch({Send{.in = go, .to = ends[0]}, Send{.in = go, .to = ends[1]}});
  }
  LinkReport report;
  const std::span report_bytes = std::as_writable_bytes(std::span(&report, 1));
  if (rank == ends[0] || rank == ends[1]) {
    world.set_timeout(turn_wait);
    world.recv(go, 0);
    report = try_link(world, ends, views);
  }
  if (rank == ends[0]) {
    world.send(report_bytes, 0);
  }
  if (rank != 0) {
    return true;
  }
  world.set_timeout(longest_turn());
  world.recv(report_bytes, ends[0]);
  if (report.failed) {
    fmt::print("FAILED\n{}\n", report.text.data());
    print_link_advice(ends, views);
  } else {
    fmt::print("{}, {:.2f} us, {:.3g} GB/s\n", report.text.data(), report.latency * 1e6,
               report.bandwidth / 1e9);
    if (report.needs_several_flows) {
      fmt::print("    One flow cannot fill this link, so messages are spread over several.\n");
    }
  }
  return !report.failed;
}

void print_verdict(const Warnings& warnings, int broken) {
  fmt::print("{}", warnings.empty() ? "" : "warnings:\n");
  for (const auto& [text, ranks] : warnings) {
    fmt::print("  {}: {}\n", detail::describe_ranks(ranks), text);
  }
  if (broken > 0) {
    fmt::print("broken links: {}\n", broken);
  } else {
    fmt::print("{}\n", warnings.empty() ? "no problem found" : "no broken link");
  }
  std::fflush(stdout);
}

std::string_view describe_encryption() {
  const detail::Settings settings = detail::resolve_settings({});
  if (settings.encryption != detail::Encryption::between_hosts) {
    return settings.encryption == detail::Encryption::always ? "all TCP, by HOCKET_ENCRYPT"
                                                             : "none, by HOCKET_ENCRYPT";
  }
  return is_beyond_tls(settings.channel)
             ? "between hosts, except for what HOCKET_CHANNEL's library carries"
             : "between hosts";
}

int examine(Communicator& world, const std::string& setup) {
  const Views views = detail::inspect(world);
  const Hosts hosts = ranks_by_host(views);
  const std::vector<Pair> links = links_to_try(hosts);
  if (world.rank() == 0) {
    fmt::print("{}", setup);
    fmt::print("fabrics of rank 0:\n");
    for (const std::string& line : detail::describe_fabrics(world)) {
      fmt::print("  {}\n", line);
    }
    print_hosts(hosts, views);
    fmt::print("{}", links.empty() ? "" : "links (transport, one-way latency, bandwidth):\n");
  }
  const std::vector<std::string> own_warnings =
      find_warnings(world, hosts[views[world.rank()].host]);
  const detail::Duration all_turns = longest_turn() * (std::ssize(links) + 1);
  int broken = 0;
  for (const Pair& ends : links) {
    try {
      broken += examine_link(world, ends, views, all_turns) ? 0 : 1;
    } catch (const Error& error) {
      if (world.rank() == 0) {
        fmt::print("FAILED\n{}\n", error.what());
        print_link_advice(ends, views);
        return 1;
      }
      throw;
    }
  }
  Warnings warnings;
  try {
    world.set_timeout(world.rank() == 0 ? longest_turn() : all_turns);
    warnings = collect_warnings(world, own_warnings);
  } catch (const Error& error) {
    if (world.rank() == 0) {
      fmt::print("FAILED to hear from every rank\n{}\n", error.what());
      ++broken;
    }
  }
  // Only rank 0 gives the verdict: if another rank failed, the launcher would cut the report short.
  if (world.rank() == 0) {
    print_verdict(warnings, broken);
  }
  return broken == 0 ? 0 : 1;
}

}  // namespace

int run_doctor() {
  const detail::MeetingPlan plan = detail::describe_meeting();
  const std::string setup = fmt::format("launcher: {}\nkey: {}\nencryption: {}\n", plan.launcher,
                                        plan.key, describe_encryption());
  std::optional<Communicator> world;
  try {
    world = init({.timeout = patience()});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unsupported) {
      fmt::print("{}This rank cannot start:\n{}\n", setup, error.what());
      return 1;
    }
    fmt::print(
        "{}The ranks could not meet:\n{}\n"
        "  - Check that every rank was started, with the same world size and key.\n"
        "  - Check that every host can reach the meeting point; HOCKET_INTERFACE and\n"
        "    HOCKET_PORT_RANGE choose the network and the ports.\n"
        "  - If ranks are only slow to start, raise HOCKET_TIMEOUT.\n",
        setup, error.what());
    return 1;
  }
  return examine(*world, setup);
}

}  // namespace hocket::cli
