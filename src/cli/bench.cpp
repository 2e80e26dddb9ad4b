#include "cli/bench.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "cli/stopwatch.hpp"

namespace hocket::cli {

namespace {

struct Measurement {
  std::int64_t bytes = 0;
  std::int64_t count = 0;
  double microseconds = 0;
  double algorithm_bandwidth = 0;
  double bus_bandwidth = 0;
  std::int64_t wrong = 0;
};

Measurement measure(Communicator& world, const Bench& bench, std::int64_t bytes) {
  BenchCall call(world, bench.workload, bytes);
  std::int64_t wrong = call.run_checked();
  for (int iteration = 0; iteration < bench.warmup_iterations; ++iteration) {
    call.run();
  }
  const double seconds = seconds_per_call(world, [&] { call.run(); }, bench.iterations);
  wrong += call.run_checked();
  world.all_reduce(wrong);

  const double gigabytes_per_second = static_cast<double>(call.bytes()) / seconds / 1e9;
  return {.bytes = call.bytes(),
          .count = call.count(),
          .microseconds = seconds * 1e6,
          .algorithm_bandwidth = gigabytes_per_second,
          .bus_bandwidth = gigabytes_per_second * call.bus_factor(),
          .wrong = wrong};
}

std::vector<std::int64_t> sizes_of(const Bench& bench) {
  if (bench.workload.operation == Operation::barrier) {
    return {0};
  }
  std::vector<std::int64_t> sizes;
  for (std::int64_t bytes = bench.min_bytes; bytes <= bench.max_bytes;
       bytes = std::max(bytes + 1, bench.step_bytes > 0 ? bytes + bench.step_bytes
                                                        : bytes * bench.step_factor)) {
    sizes.push_back(bytes);
  }
  return sizes;
}

std::string_view reduction_name(const Workload& workload) {
  return reduces(workload.operation) ? to_string(workload.op) : "none";
}

void print_row(const Workload& workload, const Measurement& row, bool is_first, int ranks) {
  constexpr std::string_view columns = "{:1}{:>12} {:>12} {:>11} {:>7} {:>10} {:>8} {:>8} {:>7}\n";
  const auto fixed = [](double number) { return fmt::format("{:.2f}", number); };
  if (is_first) {
    fmt::print("# hocket bench: {} in a world of {}\n", to_string(workload.operation), ranks);
    fmt::print(columns, "#", "size", "count", "type", "redop", "time", "algbw", "busbw", "#wrong");
    fmt::print(columns, "#", "(B)", "(elements)", "", "", "(us)", "(GB/s)", "(GB/s)", "");
  }
  fmt::print(columns, "", row.bytes, row.count, to_string(workload.dtype), reduction_name(workload),
             fixed(row.microseconds), fixed(row.algorithm_bandwidth), fixed(row.bus_bandwidth),
             row.wrong);
  std::fflush(stdout);
}

void print_json(const Workload& workload, const std::vector<Measurement>& rows, int ranks) {
  fmt::print(R"({{"operation": "{}", "dtype": "{}", "op": "{}", "ranks": {}, "results": [)",
             to_string(workload.operation), to_string(workload.dtype), reduction_name(workload),
             ranks);
  for (const Measurement& row : rows) {
    fmt::print("{}\n", &row == rows.data() ? "" : ",");
    fmt::print(R"(  {{"bytes": {}, "count": {}, "time_us": {:.6g}, "algbw": {:.6g}, )"
               R"("busbw": {:.6g}, "wrong": {}}})",
               row.bytes, row.count, row.microseconds, row.algorithm_bandwidth, row.bus_bandwidth,
               row.wrong);
  }
  fmt::print("\n]}}\n");
}

}  // namespace

std::int64_t parse_size(std::string_view text) {
  constexpr double largest = 1LL << 40;
  const std::string typed = detail::normalized(text);
  double number = -1;
  const std::string_view unit =
      detail::trimmed(std::from_chars(typed.data(), typed.data() + typed.size(), number).ptr);
  for (const std::string prefix : {"", "k", "m", "g"}) {
    const bool matches = unit == prefix || unit == prefix + "b" || unit == prefix + "ib";
    if (matches && number >= 0 && number <= largest && number == std::floor(number)) {
      return static_cast<std::int64_t>(number);
    }
    number *= 1024;
  }
  detail::refuse("got \"{}\", expected a whole number of bytes up to 1024G, such as 8, 64K or 1.5M",
                 text);
}

int run_bench(const Bench& bench) {
  Communicator world = init({.channel = bench.channel});
  const bool prints = world.rank() == 0;
  std::vector<Measurement> rows;
  std::int64_t wrong = 0;
  for (const std::int64_t bytes : sizes_of(bench)) {
    rows.push_back(measure(world, bench, bytes));
    wrong += rows.back().wrong;
    if (prints && !bench.json) {
      print_row(bench.workload, rows.back(), rows.size() == 1, world.size());
    }
  }
  if (prints && bench.json) {
    print_json(bench.workload, rows, world.size());
  }
  world.close();
  if (prints && wrong > 0) {
    detail::warn(fmt::format("{} elements were wrong", wrong));
  }
  return wrong == 0 ? 0 : 1;
}

}  // namespace hocket::cli
