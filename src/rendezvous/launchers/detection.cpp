#include "rendezvous/launchers/detection.hpp"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/text.hpp"
#include "rendezvous/launchers/launchers.hpp"
#include "rendezvous/methods/methods.hpp"

namespace hocket::detail::meeting {

namespace {

std::uint16_t master_port() {
  return static_cast<std::uint16_t>(variable("MASTER_PORT").integer(1, UINT16_MAX));
}

Given first_given(std::string_view option_name, std::optional<int> option, const Given& in_url,
                  const Given& from_launcher) {
  if (option) {
    return {fmt::format("Options::{}", option_name), std::to_string(*option)};
  }
  return in_url ? in_url : from_launcher;
}

/// A few ports that differ between steps, below those that the system hands out by itself.
std::vector<std::uint16_t> ports_of_slurm_step(const Participant& self) {
  constexpr std::size_t count = 4;
  if (self.port_range) {
    return {self.ports.rbegin(), self.ports.rbegin() + static_cast<std::ptrdiff_t>(
                                                           std::min(4 * count, self.ports.size()))};
  }
  const Key digest = derive_key(self.job);
  std::vector<std::uint16_t> ports(count);
  for (std::size_t index = 0; index < count; ++index) {
    ports[index] =
        static_cast<std::uint16_t>(20000 + (digest[2 * index] << 8 | digest[2 * index + 1]) % 9000);
  }
  return ports;
}

class Planner {
 public:
  Planner(const Options& options, Participant& self)
      : options_(options),
        self_(self),
        method_(parse_init_method(init_method())),
        launchers_(detect_launchers()) {
    self.job = method_.job;
    if (!launchers_.empty()) {
      innermost_ = launchers_.front();
    }
  }

  Detection plan() {
    using enum InitMethod::Kind;
    read_rank_and_size();
    if (self_.size == 1) {
      check_alone_on_purpose();
      return {innermost_.name};
    }
    if (options_.store) {
      return meeting_by("through the caller's store", store_rendezvous, *options_.store,
                        seems_one_host());
    }
    if (options_.all_gather) {
      return meeting_in_private("through the caller's all-gather", all_gather_rendezvous,
                                options_.all_gather);
    }
    switch (method_.kind) {
      case tcp:
        return at(method_.endpoint);
      case multicast:
        return meeting_by("in the multicast group " + method_.endpoint.to_string(),
                          multicast_rendezvous, method_.endpoint);
      case file: {
        const std::string path = method_.path + (self_.job.empty() ? "" : "." + self_.job);
        return meeting_in_private("through the file " + path, file_rendezvous, path);
      }
      case env:
        return at_master_address();
      default:
        return through_launcher();
    }
  }

 private:
  /// The caller's own way of meeting comes before the environment's.
  [[nodiscard]] Given init_method() const {
    const bool by_option = !trimmed(options_.init_method).empty();
    if (int{by_option} + int{options_.store.has_value()} + int{options_.all_gather != nullptr} >
        1) {
      refuse(
          "Options has more than one of init_method, store and all_gather; expected one at most");
    }
    if (options_.store && !(options_.store->set && options_.store->get)) {
      refuse("Options::store lacks set or get; expected both");
    }
    return options_.store || options_.all_gather
               ? Given{}
               : option_or_variable("init_method", options_.init_method, "HOCKET_INIT_METHOD");
  }

  void read_rank_and_size() {
    const Given rank = first_given("rank", options_.rank, method_.rank, innermost_.rank);
    const Given size =
        first_given("world_size", options_.world_size, method_.world_size, innermost_.size);
    const bool is_asked_to_meet =
        options_.store || options_.all_gather || method_.kind != InitMethod::Kind::unspecified;
    self_.size = rank || size || is_asked_to_meet ? size.integer(1, most_ranks) : 1;
    const bool assigns_ranks =
        method_.kind == InitMethod::Kind::file || method_.kind == InitMethod::Kind::multicast;
    if (rank || (self_.size > 1 && !assigns_ranks)) {
      self_.rank = rank.integer(0, self_.size - 1);
    }
  }

  void check_alone_on_purpose() const {
    const std::string sign = sign_of_other_ranks();
    if (!sign.empty() && !options_.world_size && !method_.world_size) {
      refuse(
          "WORLD_SIZE is {}, which would make a world of one, but {}, so a launcher may have "
          "started "
          "more ranks. Unset RANK and WORLD_SIZE if they come from outside the launcher, or else "
          "set "
          "them, MASTER_ADDR and MASTER_PORT for each rank. To run alone, set "
          "HOCKET_INIT_METHOD='env://?rank=0&world_size=1'",
          variable("WORLD_SIZE") ? variable("WORLD_SIZE").text : "not set", sign);
    }
  }

  /// HOCKET_INTERFACE overrules these hints, which are wrong if each rank has its own container.
  [[nodiscard]] bool seems_one_host() const {
    return !self_.interface() &&
           (innermost_.one_host || names_loopback(variable("MASTER_ADDR").text));
  }

  template <class Make, class... Arguments>
  Detection meeting_by(std::string place, Make make, const Arguments&... arguments) {
    return {innermost_.name, std::move(place),
            [&self = self_, make, arguments...] { return make(self, arguments...); }};
  }

  Detection meeting_in_private(std::string place, auto make, const auto& argument) {
    self_.has_private_exchange = true;
    return meeting_by(std::move(place), make, argument);
  }

  Detection at(const Endpoint& endpoint) {
    if (agent_holds_master_port() && endpoint.port == master_port()) {
      return meeting_by("through the agent's store at " + endpoint.to_string(), store_rendezvous,
                        torchrun_store(endpoint, self_.deadline()), seems_one_host());
    }
    return meeting_by("at " + endpoint.to_string(), address_rendezvous, endpoint.host,
                      std::vector{endpoint.port}, innermost_.one_host && !self_.interface());
  }

  Detection at_master_address() { return at({parse_host(variable("MASTER_ADDR")), master_port()}); }

  /// A launcher's exchange can be used only if it knows this process by the same rank and size.
  Detection through_launcher() {
    using enum Launcher::Exchange;
    for (const Launcher& launcher : launchers_) {
      if (launcher.exchange == master_address) {
        if (variable("MASTER_ADDR") && variable("MASTER_PORT")) {
          break;
        }
      } else if (parse_integer(launcher.rank.text) == self_.rank &&
                 parse_integer(launcher.size.text) == self_.size) {
        if (launcher.exchange == slurm_step) {
          return in_slurm_step(launcher);
        }
        if (launcher.exchange == pmix) {
          return meeting_in_private("through PMIx", launcher_rendezvous,
                                    BoardOpener([&self = self_] { return open_pmix(self); }));
        }
        const int fd = variable("PMI_FD").integer(0, INT_MAX);
        return meeting_in_private("through PMI-1", launcher_rendezvous,
                                  BoardOpener([&self = self_, fd] { return open_pmi(self, fd); }));
      }
    }
    return at_master_address();
  }

  /// With no exchange at all, the ranks work out the same place from what each of them is told.
  Detection in_slurm_step(const Launcher& srun) {
    self_.job =
        fmt::format("slurm-{}.{}", variable("SLURM_JOB_ID").text, variable("SLURM_STEP_ID").text);
    const Given master = variable("MASTER_ADDR");
    std::string host = master ? parse_host(master) : first_host_of(variable("SLURM_STEP_NODELIST"));
    if (srun.one_host && !master && !self_.interface()) {
      host = "localhost";
    }
    const auto ports =
        variable("MASTER_PORT") ? std::vector{master_port()} : ports_of_slurm_step(self_);
    return meeting_by("at " + Endpoint{host, ports[0]}.to_string(), address_rendezvous, host, ports,
                      srun.one_host && !self_.interface());
  }

  const Options& options_;
  Participant& self_;
  InitMethod method_;
  std::vector<Launcher> launchers_;
  Launcher innermost_{"no launcher", Launcher::Exchange::master_address, variable("RANK"),
                      variable("WORLD_SIZE")};
};

}  // namespace

Detection detect_launcher(const Options& options, Participant& self) {
  return Planner(options, self).plan();
}

}  // namespace hocket::detail::meeting
