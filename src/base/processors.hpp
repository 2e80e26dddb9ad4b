#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <vector>

// What the system says of the processors that this thread may use. `root` stands in for "/".

namespace hocket::detail {

/// The NUMA node and the socket that something is confined to, each `anywhere` if it is not.
using Locality = std::array<int, 2>;
inline constexpr int anywhere = -1;
inline constexpr Locality unconfined{anywhere, anywhere};

/// Ascending.
std::vector<int> allowed_cpus();

Locality locality_of(const std::vector<int>& cpus, const std::filesystem::path& root = "/");

/// How many cores' worth of time this process's cgroups allow, if any sets a limit.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace hocket::detail
