#include "gpu/gpu_queue.hpp"

namespace hocket::detail {

template <class Load>
bool GpuQueue::launch_both(GpuWork& work, Clique& carrier, const Load& data, const Load& word,
                           const Seal& seal) {
  if (step_ == Step::none && carrier.is_ready()) {
    step_ = Step::data;
    ++under_way;
    stream.wait(work.called());
    const cuda::StreamGuard guard(stream);
    carrier.launch(data);
  }
  if (step_ == Step::data && carrier.is_ready()) {
    step_ = Step::seal;
    if (seals) {
      seals->stamp(seal, stream);
      const cuda::StreamGuard guard(stream);
      carrier.launch(word);
    }
  }
  if (step_ != Step::seal || !carrier.is_ready()) {
    return false;
  }
  step_ = Step::none;
  return true;
}

std::optional<cuda::Event> GpuQueue::launch(GpuWork& work, const Call& call, const Seal& seal) {
  const Block word = seals ? seals->word() : Block();
  const Call sum{.signature = {.count = 1,
                               .verb = Verb::all_reduce,
                               .dtype = DType::uint64,
                               .op = ReduceOp::sum},
                 .input = {word},
                 .output = {word}};
  if (!launch_both(work, *clique, call, sum, seal)) {
    return std::nullopt;
  }
  if (seals) {
    work.note_seal(seals->inspect(seal, stream));
  }
  return work.note_launch(stream);
}

std::optional<cuda::Event> GpuQueue::launch(GpuWork& work, const Transfer& transfer,
                                            const Seal& seal, Clique& carrier) {
  const Verb verb = transfer.signature.verb;
  const Transfer word{
      {.count = 1, .verb = verb, .dtype = DType::uint64}, transfer.peer, seals->word().data};
  if (!launch_both(work, carrier, transfer, word, seal)) {
    return std::nullopt;
  }
  if (verb == Verb::recv) {
    work.note_seal(seals->inspect(seal, stream));
  }
  return work.note_launch(stream);
}

bool GpuQueue::has_reached(const cuda::Event& launched, Clique& carrier) {
  const bool is_reached = carrier.has_reached(launched);
  under_way -= is_reached ? 1 : 0;
  return is_reached;
}

}  // namespace hocket::detail
