#include "cli/bench_call.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace hocket::cli {

namespace {

/// In the order of Operation.
struct OperationTraits {
  std::string_view name;
  bool reduces = false;
  bool in_place = false;
  bool input_per_rank = false;
  bool output_per_rank = false;
  bool only_root_receives = false;
};

constexpr std::array<OperationTraits, 10> operation_traits{{
    {.name = "all_reduce", .reduces = true, .in_place = true},
    {.name = "reduce", .reduces = true, .in_place = true, .only_root_receives = true},
    {.name = "broadcast", .in_place = true},
    {.name = "gather", .output_per_rank = true, .only_root_receives = true},
    {.name = "scatter", .input_per_rank = true},
    {.name = "all_gather", .output_per_rank = true},
    {.name = "reduce_scatter", .reduces = true, .input_per_rank = true},
    {.name = "all_to_all", .input_per_rank = true, .output_per_rank = true},
    {.name = "send_recv"},
    {.name = "barrier"},
}};

const OperationTraits& traits_of(Operation operation) {
  return operation_traits.at(static_cast<std::size_t>(operation));
}

std::string letters_of(std::string_view name) {
  std::string letters = detail::normalized(name);
  std::erase_if(letters, [](char letter) { return letter == '_' || letter == '-'; });
  return letters;
}

}  // namespace

std::string_view to_string(Operation operation) { return traits_of(operation).name; }

bool reduces(Operation operation) { return traits_of(operation).reduces; }

std::string operation_names() {
  std::string names;
  for (const OperationTraits& traits : operation_traits) {
    names.append(names.empty() ? "" : ", ").append(traits.name);
  }
  return names;
}

Operation parse_operation(std::string_view text) {
  for (std::size_t index = 0; index < operation_traits.size(); ++index) {
    if (letters_of(operation_traits[index].name) == letters_of(text)) {
      return static_cast<Operation>(index);
    }
  }
  detail::refuse("got \"{}\", expected one of {}", text, operation_names());
}

BenchCall::BenchCall(Communicator& world, const Workload& workload, std::int64_t bytes)
    : world_(world), workload_(workload) {
  const OperationTraits& traits = traits_of(workload.operation);
  const std::int64_t inputs = traits.input_per_rank ? world.size() : 1;
  const std::int64_t outputs = traits.output_per_rank ? world.size() : 1;
  const auto elements = bytes / static_cast<std::int64_t>(element_size(workload.dtype));
  count_ = bytes == 0 ? 0 : std::max<std::int64_t>(1, elements / std::max(inputs, outputs));

  const auto allocate = [&](std::int64_t parts) {
    return workload.shared ? world.shared_empty({parts * count_}, workload.dtype)
                           : Tensor::empty({parts * count_}, workload.dtype);
  };
  in_ = allocate(inputs);
  out_ = traits.in_place ? in_ : allocate(outputs);
}

void BenchCall::run() {
  const int size = world_.size();
  root_ = workload_.root.value_or(root_ + 1 < size ? root_ + 1 : 0);
  switch (workload_.operation) {
    case Operation::all_reduce:
      return world_.all_reduce(in_, workload_.op);
    case Operation::reduce:
      return world_.reduce(in_, root_, workload_.op);
    case Operation::broadcast:
      return world_.broadcast(in_, root_);
    case Operation::gather:
      return world_.gather(in_, out_, root_);
    case Operation::scatter:
      return world_.scatter(in_, out_, root_);
    case Operation::all_gather:
      return world_.all_gather(in_, out_);
    case Operation::reduce_scatter:
      return world_.reduce_scatter(in_, out_, workload_.op);
    case Operation::all_to_all:
      return world_.all_to_all(in_, out_);
    case Operation::send_recv:
      return world_.batch({Send{.in = in_, .to = (world_.rank() + 1) % size},
                           Recv{.out = out_, .from = (world_.rank() + size - 1) % size}});
    case Operation::barrier:
      return world_.barrier();
  }
}

std::int64_t BenchCall::run_checked() {
  const OperationTraits& traits = traits_of(workload_.operation);
  const int rank = world_.rank();
  const int size = world_.size();
  if (count_ > 0) {
    std::memset(out_.data_ptr(), 0, out_.nbytes());
  }
  pattern_of(rank).fill(in_);
  run();

  if (traits.only_root_receives && rank != root_) {
    return 0;
  }
  const std::int64_t start = traits.input_per_rank ? rank * count_ : 0;
  if (traits.reduces) {
    return Pattern::reduced(workload_.dtype, workload_.op, size).count_wrong(out_, start);
  }
  if (!traits.output_per_rank) {
    const int source =
        workload_.operation == Operation::send_recv ? (rank + size - 1) % size : root_;
    return pattern_of(source).count_wrong(out_, start);
  }
  std::int64_t wrong = 0;
  for (int source = 0; source < size; ++source) {
    wrong += pattern_of(source).count_wrong(out_.narrow(0, source * count_, count_), start);
  }
  return wrong;
}

Pattern BenchCall::pattern_of(int rank) const {
  return reduces(workload_.operation)
             ? Pattern::to_reduce(workload_.dtype, workload_.op, rank, world_.size())
             : Pattern::to_move(workload_.dtype, rank);
}

std::int64_t BenchCall::bytes() const {
  return static_cast<std::int64_t>(std::max(in_.nbytes(), out_.nbytes()));
}

double BenchCall::bus_factor() const {
  const OperationTraits& traits = traits_of(workload_.operation);
  const double others_share = 1 - (1.0 / world_.size());
  if (workload_.operation == Operation::all_reduce) {
    return 2 * others_share;
  }
  return traits.input_per_rank || traits.output_per_rank ? others_share : 1;
}

}  // namespace hocket::cli
