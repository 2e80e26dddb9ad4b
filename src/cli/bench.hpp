#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cli/bench_call.hpp"

namespace hocket::cli {

struct Bench {
  Workload workload;
  std::string channel;
  std::int64_t min_bytes = 8;
  std::int64_t max_bytes = 64 << 20;
  int step_factor = 2;
  std::int64_t step_bytes = 0;  ///< If set, sizes grow by this and not by the factor.
  std::optional<int> iterations;
  int warmup_iterations = 2;
  bool json = false;
};

/// Reads "4096", "64K", "1.5 MiB" and the like. Throws `invalid_argument`.
std::int64_t parse_size(std::string_view text);

/// Joins the job as one rank and times every size; rank 0 prints. Returns the exit status.
int run_bench(const Bench& bench);

}  // namespace hocket::cli
