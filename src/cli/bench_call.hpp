#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cli/bench_pattern.hpp"
#include "hocket/hocket.hpp"

namespace hocket::cli {

enum class Operation : std::uint8_t {
  all_reduce,
  reduce,
  broadcast,
  gather,
  scatter,
  all_gather,
  reduce_scatter,
  all_to_all,
  send_recv,  ///< Every rank sends to the next.
  barrier,
};

std::string_view to_string(Operation operation);
/// All the names, with commas between.
std::string operation_names();
/// Reads a name in any case, with or without its underscores. Throws `invalid_argument`.
Operation parse_operation(std::string_view text);
bool reduces(Operation operation);

struct Workload {
  Operation operation = Operation::all_reduce;
  DType dtype = DType::float32;
  ReduceOp op = ReduceOp::sum;
  std::optional<int> root;  ///< By default each rank in turn, so that calls cannot overlap.
  bool shared = false;
};

/// One operation with its buffers. Everything that runs it is collective.
class BenchCall {
 public:
  /// `bytes` is the size of the larger buffer, as in nccl-tests. It is rounded down to whole
  /// elements for every rank, but not to none.
  BenchCall(Communicator& world, const Workload& workload, std::int64_t bytes);

  void run();
  /// Runs on fresh values, and returns how many elements of this rank's result are wrong.
  std::int64_t run_checked();

  [[nodiscard]] std::int64_t bytes() const;
  /// The elements in one rank's part.
  [[nodiscard]] std::int64_t count() const { return count_; }
  /// What turns bytes per second into the load on each rank's link.
  [[nodiscard]] double bus_factor() const;

 private:
  [[nodiscard]] Pattern pattern_of(int rank) const;

  Communicator& world_;
  Workload workload_;
  std::int64_t count_ = 0;
  int root_ = 0;  // Of the latest call.
  Tensor in_;
  Tensor out_;
};

}  // namespace hocket::cli
