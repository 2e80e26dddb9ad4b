// NCCL cannot be asked for a setting, so it is looked up as NCCL does: in the environment, and then
// in the user's file and the system's.

#include "gpu/nccl/settings.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>

namespace hocket::detail {

namespace {

constexpr const char* blocking_variable = "NCCL_COMM_BLOCKING";

std::string variable_or_empty(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): NCCL reads it too.
  return value == nullptr ? "" : value;
}

std::string judge_blocking(const std::string& value, const std::string& place) {
  if (std::strtoll(value.c_str(), nullptr, 0) != 1) {
    return {};
  }
  return fmt::format("{} is 1 in {}, under which a failure would hang it; set it to 0",
                     blocking_variable, place);
}

}  // namespace

std::string why_nccl_would_block() {
  if (const std::string value = variable_or_empty(blocking_variable); !value.empty()) {
    return judge_blocking(value, "the environment");
  }
  const std::string named = variable_or_empty("NCCL_CONF_FILE");
  const std::string start = std::string(blocking_variable) + '=';
  for (const std::string& path : {named.empty() ? variable_or_empty("HOME") + "/.nccl.conf" : named,
                                  std::string("/etc/nccl.conf")}) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      if (line.starts_with(start)) {
        return judge_blocking(line.substr(start.size()), path);
      }
    }
  }
  return {};
}

}  // namespace hocket::detail
