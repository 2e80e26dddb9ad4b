#include "rendezvous/settings.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "rendezvous/variables.hpp"

namespace hocket::detail {

namespace {

constexpr std::array<std::string_view, 6> channel_names{"auto", "shm",  "tcp",
                                                        "gloo", "nccl", "rdma"};

ChannelKind parse_channel(const meeting::Given& given) {
  const auto* found = std::ranges::find(channel_names, normalized(given.text));
  if (found == channel_names.end()) {
    given.reject("auto, shm, tcp, rdma, gloo or nccl");
  }
  return static_cast<ChannelKind>(found - channel_names.begin());
}

bool parse_switch(const meeting::Given& given) {
  constexpr std::array<std::string_view, 8> words{"0",  "1",   "false", "true",
                                                  "no", "yes", "off",   "on"};
  const auto* found = std::ranges::find(words, normalized(given.text));
  if (found == words.end()) {
    given.reject("1 or 0, true or false, yes or no, on or off");
  }
  return (found - words.begin()) % 2 == 1;
}

std::optional<double> seconds_in_unit(std::string_view unit) {
  constexpr std::array<std::pair<std::string_view, double>, 11> units{{{"", 1},
                                                                       {"ms", 1e-3},
                                                                       {"millisecond", 1e-3},
                                                                       {"s", 1},
                                                                       {"sec", 1},
                                                                       {"second", 1},
                                                                       {"m", 60},
                                                                       {"min", 60},
                                                                       {"minute", 60},
                                                                       {"h", 3600},
                                                                       {"hour", 3600}}};
  for (const auto& [name, seconds] : units) {
    if (unit == name || (name.size() > 2 && unit == std::string(name) + 's')) {
      return seconds;
    }
  }
  return std::nullopt;
}

Duration parse_timeout(const meeting::Given& given) {
  const char* end = given.text.data() + given.text.size();
  double number = 0;
  const char* unit_start = std::from_chars(given.text.data(), end, number).ptr;
  const std::optional<double> unit = seconds_in_unit(normalized({unit_start, end}));
  if (!unit || !(number > 0)) {
    given.reject("a positive time, such as 30 (seconds), 500ms, 10m or 2h");
  }
  const std::chrono::duration<double> seconds(number * *unit);
  return seconds < longest_wait ? std::max(std::chrono::round<Duration>(seconds), Duration(1))
                                : longest_wait;
}

std::optional<Duration> time_from(std::string_view option_name, std::optional<Duration> option,
                                  const char* variable) {
  if (option && *option <= Duration::zero()) {
    refuse("Options::{} is {}; expected a positive time", option_name, describe_duration(*option));
  }
  if (option) {
    return std::min(*option, longest_wait);
  }
  const meeting::Given given = meeting::variable(variable);
  return given ? std::optional(parse_timeout(given)) : std::nullopt;
}

}  // namespace

std::string_view to_string(ChannelKind kind) {
  const auto index = static_cast<std::size_t>(kind);
  return index < channel_names.size() ? channel_names[index] : "unknown";
}

std::string_view to_string(Encryption encryption) {
  if (encryption == Encryption::between_hosts) {
    return "not set";
  }
  return encryption == Encryption::never ? "off" : "on";
}

Settings resolve_settings(const Options& options) {
  Settings settings;
  if (const auto channel =
          meeting::option_or_variable("channel", options.channel, "HOCKET_CHANNEL")) {
    settings.channel = parse_channel(channel);
  }
  settings.timeout =
      time_from("timeout", options.timeout, "HOCKET_TIMEOUT").value_or(settings.timeout);
  settings.host_timeout = time_from("host_timeout", options.host_timeout, "HOCKET_HOST_TIMEOUT")
                              .value_or(settings.host_timeout);
  settings.trace_folder = meeting::option_or_variable("trace", options.trace, "HOCKET_TRACE").text;
  if (const auto threads = meeting::option_or_variable(
          "threads", options.threads ? std::to_string(*options.threads) : "", "HOCKET_THREADS")) {
    settings.threads = threads.integer(1, 1024);
  }
  if (const auto encrypt = meeting::variable("HOCKET_ENCRYPT"); options.encrypt || encrypt) {
    const bool is_on = options.encrypt ? *options.encrypt : parse_switch(encrypt);
    settings.encryption = is_on ? Encryption::always : Encryption::never;
  }
  return settings;
}

}  // namespace hocket::detail
