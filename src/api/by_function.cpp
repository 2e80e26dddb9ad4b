// A reduction by the user's function is made of calls that only move data, so it works on every
// channel and for items of any size. Operands combine in one tree over all ranks, since
// a tree over hosts would be wrong for a function that is not commutative.

#include "api/by_function.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/errors.hpp"
#include "call/function_names.hpp"

namespace hocket::detail {

namespace {

/// Up to so much from all ranks together, each takes it all and saves a second phase.
constexpr std::size_t most_bytes_gathered = std::size_t{128} << 10U;

/// Hands `join` each pair of the stage that doubles runs of `half` ranks. A run's last rank holds
/// its tree. With `for_all`, so does every rank for the part of the run that ends with it.
void visit_stage(int half, int ranks, bool for_all, const auto& join) {
  for (int middle = half; middle < ranks; middle += 2 * half) {
    const int end = std::min(middle + half, ranks);
    for (int upper = for_all ? middle : end - 1; upper < end; ++upper) {
      join(middle - 1, upper);
    }
  }
}

class ByFunction : public Phases {
 public:
  ByFunction(ReduceFunction function, const Call& whole, int rank, int size)
      : function_(std::move(function)),
        whole_(whole),
        verb_(whole.signature.verb),
        element_bytes_(element_size(whole.signature.dtype)),
        rank_(rank),
        size_(size) {}

  Call& current() final {
    // Memory is not taken before its turn, as many calls may be queued.
    if (!std::exchange(has_begun_, true)) {
      begin();
      phase_.dims = whole_.dims;
    }
    phase_.count_parts();
    return phase_;
  }
  bool advance() final {
    const bool has_more = !is_last_phase_ && go_on();
    if (!has_more) {
      operands_.reset();
    }
    return has_more;
  }

 protected:
  virtual void begin() = 0;
  /// Says whether it has set up another phase.
  virtual bool go_on() = 0;

  void make_operands(std::size_t count, int number) {
    operand_count_ = count;
    operands_ = Tensor::empty({count * element_bytes_ * number}, DType::uint8);
  }
  [[nodiscard]] Block operand(int index) const {
    return {
        static_cast<std::byte*>(operands_->data_ptr()) + (index * operand_count_ * element_bytes_),
        operand_count_};
  }
  void start_phase(Verb verb) {
    phase_ = {whole_.signature};
    phase_.signature.verb = verb;
    phase_.signature.traits = trait::by_function;
  }
  void copy(Block from, Block to) const {
    std::copy_n(from.data, from.count * element_bytes_, to.data);
  }
  [[nodiscard]] std::size_t items_in(Block block) const {
    return block.count * element_bytes_ / function_.item_bytes;
  }

  void combine(Block left, Block right) const {
    try {
      if (right.count > 0) {
        function_.combine(left.data, right.data, items_in(right));
      }
    } catch (const std::exception& error) {
      throw std::runtime_error(
          fmt::format("the function of {} threw: {}", to_string(verb_), error.what()));
    } catch (...) {
      throw std::runtime_error(fmt::format("the function of {} threw", to_string(verb_)));
    }
  }
  void fold(int ranks, bool for_all) const {
    for (int half = 1; half < ranks; half *= 2) {
      visit_stage(half, ranks, for_all,
                  [&](int lower, int upper) { combine(operand(lower), operand(upper)); });
    }
  }

  /// How many ranks' values are in the result of `rank`.
  [[nodiscard]] int contributors_to(int rank) const {
    if (is_scan(verb_)) {
      return verb_ == Verb::scan ? rank + 1 : rank;
    }
    return verb_ == Verb::reduce && rank != whole_.signature.root ? 0 : size_;
  }

  ReduceFunction function_;
  const Call& whole_;
  Verb verb_;
  std::size_t element_bytes_;
  int rank_;
  int size_;
  Call phase_;
  bool is_last_phase_ = false;

 private:
  bool has_begun_ = false;
  std::size_t operand_count_ = 0;
  std::optional<Tensor> operands_;
};

/// Each rank collects the operands of its own result.
class Gathered final : public ByFunction {
  using ByFunction::ByFunction;

  void begin() override {
    start_phase(verb_ == Verb::reduce_scatter ? Verb::all_to_all : Verb::all_gather);
    make_operands(whole_.input.count(rank_), size_);
    phase_.input = whole_.input;
    phase_.output.first = operand(0);
  }
  bool go_on() override {
    if (const int ranks = contributors_to(rank_); ranks > 0) {
      fold(ranks, false);
      copy(operand(ranks - 1), whole_.output.first);
    }
    return false;
  }
};

/// Each rank works a share of the items, and hands the results back.
class Sharded final : public ByFunction {
  using ByFunction::ByFunction;

  void begin() override {
    start_phase(Verb::all_to_all);
    phase_.input.list = shards_of(whole_.input.first);
    make_operands(phase_.input.count(rank_), size_);
    phase_.output.first = operand(0);
  }
  bool go_on() override {
    fold(size_, is_scan(verb_));
    const Verb of_one_result = verb_ == Verb::reduce ? Verb::gather : Verb::all_gather;
    start_phase(is_scan(verb_) ? Verb::all_to_all : of_one_result);
    phase_.input.first = phase_.output.first = operand(size_ - 1);
    for (int rank = 0; is_scan(verb_) && rank < size_; ++rank) {
      const int ranks = contributors_to(rank);
      phase_.input.list.push_back(ranks > 0 ? operand(ranks - 1) : Block());
    }
    if (contributors_to(rank_) > 0) {
      phase_.output.list = shards_of(whole_.output.first);
    } else if (is_scan(verb_)) {
      phase_.output.list.resize(size_);
    }
    return is_last_phase_ = true;
  }

  [[nodiscard]] std::vector<Block> shards_of(Block all) const {
    const std::size_t items = items_in(all);
    std::vector<Block> shards(size_);
    for (int rank = 0; rank < size_; ++rank) {
      const std::size_t share = (items / size_) + (std::cmp_less(rank, items % size_) ? 1 : 0);
      shards[rank] = {all.data, share * function_.item_bytes / element_bytes_};
      all.data += share * function_.item_bytes;
    }
    return shards;
  }
};

/// For items too few to share out: a phase for each stage of the tree, so no rank holds over two.
class Staged final : public ByFunction {
  using ByFunction::ByFunction;

  void begin() override {
    make_operands(whole_.input.first.count, 2);
    copy(whole_.input.first, own());
    start_stage();
  }
  bool go_on() override {
    if (is_joining_) {
      combine(theirs(), own());
    }
    half_ *= 2;
    half_ < size_ ? start_stage() : hand_out();
    return true;
  }

  void start_exchange() {
    start_phase(Verb::all_to_all);
    phase_.input.list.resize(size_);
    phase_.output.list.resize(size_);
  }
  void pass(int from, int to, Block into) {
    if (from == rank_) {
      phase_.input.list[to] = own();
    }
    if (to == rank_) {
      phase_.output.list[from] = into;
    }
  }
  void start_stage() {
    start_exchange();
    is_joining_ = false;
    visit_stage(half_, size_, is_scan(verb_), [&](int lower, int upper) {
      pass(lower, upper, theirs());
      is_joining_ = is_joining_ || upper == rank_;
    });
  }
  void hand_out() {
    is_last_phase_ = true;
    if (verb_ == Verb::all_reduce) {
      start_phase(Verb::broadcast);
      phase_.signature.root = size_ - 1;
      phase_.input = phase_.output = whole_.output;
      copy(rank_ == size_ - 1 ? own() : Block(), whole_.output.first);
      return;
    }
    start_exchange();
    for (int rank = 0; rank < size_; ++rank) {
      if (const int ranks = contributors_to(rank); ranks > 0) {
        pass(ranks - 1, rank, whole_.output.first);
      }
    }
  }
  [[nodiscard]] Block own() const { return operand(0); }
  [[nodiscard]] Block theirs() const { return operand(1); }

  int half_ = 1;
  bool is_joining_ = false;
};

void check_function(const ReduceFunction& function, const Call& call, int size) {
  const Signature& signature = call.signature;
  const std::string_view name = to_string(signature.verb);
  if (call.device != Device()) {
    fail(ErrorCode::unsupported, "{}: `op` is a function, which cannot reduce on {}", name,
         to_string(call.device));
  }
  if (!function.combine || function.item_bytes == 0) {
    refuse("{}: `op` is an empty function, or has items of no size", name);
  }
  const std::size_t value_bytes =
      std::max<std::size_t>(signature.struct_bytes, element_size(signature.dtype));
  if (function.dtype.value_or(signature.dtype) != signature.dtype ||
      function.item_bytes % value_bytes != 0) {
    refuse("{}: `op` is a function of {}-byte items{}, expected one of {}", name,
           function.item_bytes,
           function.dtype ? fmt::format(" ({})", to_string(*function.dtype)) : "",
           describe_type(signature.dtype, signature.struct_bytes, signature.layout));
  }
  for (int part = 0; part < (call.input.list.empty() ? 1 : size); ++part) {
    if (const std::size_t bytes = call.input.count(part) * element_size(signature.dtype);
        bytes % function.item_bytes != 0) {
      refuse("{}: the data has {} bytes, expected whole items of {}", name, bytes,
             function.item_bytes);
    }
  }
}

}  // namespace

[[gnu::noinline]] void reduce_by_function(const ReduceFunction& function, int rank, int size,
                                          Operation& operation) {
  Call& call = operation.call;
  check_function(function, call, size);
  if (call.signature.layout == 0 || !function.name.empty()) {
    // Ranks that cut the data into other items, or combine them otherwise, must not meet.
    call.signature.layout = layout_of_function(function.name, function.item_bytes);
  }
  const std::size_t bytes = call.input.first.count * element_size(call.signature.dtype);
  std::unique_ptr<Phases>& phases = operation.holdings.phases;
  if (call.signature.verb == Verb::reduce_scatter || size == 1 ||
      bytes * size <= most_bytes_gathered) {
    phases = std::make_unique<Gathered>(function, call, rank, size);
  } else if (std::cmp_less(bytes / function.item_bytes, size)) {
    phases = std::make_unique<Staged>(function, call, rank, size);
  } else {
    phases = std::make_unique<Sharded>(function, call, rank, size);
  }
}

}  // namespace hocket::detail
