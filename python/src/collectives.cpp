#include <numeric>

#include "backend.hpp"
#include "reduction.hpp"

namespace hocket::pytorch {

namespace {

using c10d::OpType;

void check_pairs(const char* name, std::size_t outputs, std::size_t inputs) {
  if (outputs != inputs) {
    refuse(name, ": there are ", outputs, " outputs, expected one for each of ", inputs, " inputs");
  }
}

/// The list that only the root has.
at::TensorList list_at_root(const Backend::TensorLists& lists) {
  return lists.empty() ? at::TensorList() : only(lists);
}

/// `tensor` cut along its first dimension into a part for each rank; no `splits` means equal ones.
std::vector<Tensor> share_rows(Work& work, const char* name, const at::Tensor& tensor,
                               Backend::Splits splits, int ranks) {
  const std::int64_t rows = tensor.dim() > 0 ? tensor.size(0) : 1;
  if (splits.empty()) {
    if (rows % ranks != 0) {
      refuse("all_to_all_single: `", name, "` has ", rows, " rows, expected an equal part for ",
             "each of ", ranks, " ranks");
    }
    splits.assign(ranks, rows / ranks);
  }
  if (std::ssize(splits) != ranks || std::ranges::min(splits) < 0 ||
      std::reduce(splits.begin(), splits.end()) != rows) {
    refuse("all_to_all_single: `", name, "_split_sizes` is ", at::IntArrayRef(splits),
           ", expected ", ranks, " sizes that add up to the ", rows, " rows of `", name, "`");
  }
  const Tensor whole = tensor.dim() > 0 ? work.share(tensor) : work.share(tensor).view({1});
  std::vector<Tensor> parts;
  std::int64_t start = 0;
  for (const std::int64_t length : splits) {
    parts.push_back(whole.narrow(0, start, length));
    start += length;
  }
  return parts;
}

}  // namespace

Backend::Started Backend::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  const Call call{OpType::BROADCAST, "hocket:broadcast", only(tensors), tensors, options.timeout};
  return issue(call, [&](Work& work) {
    const int root = static_cast<int>(options.rootRank);
    work.add(communicator().broadcast_async(work.share(tensors.front()), root));
  });
}

Backend::Started Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  only(tensors);
  return allreduce_coalesced(tensors, {options});
}

Backend::Started Backend::allreduce_sparse(Tensors& tensors,
                                           const c10d::AllreduceOptions& options) {
  return allreduce(tensors, options);
}

Backend::Started Backend::allreduce_coalesced(Tensors& tensors,
                                              const c10d::AllreduceCoalescedOptions& options) {
  const Call call{OpType::ALLREDUCE, "hocket:all_reduce", tensors, tensors, options.timeout};
  return issue(call, [&](Work& work) {
    const Reduction reduction(options.reduceOp);
    for (const at::Tensor& tensor : tensors) {
      const Tensor data = work.share(reduction.scaled_in_place(tensor));
      Request request = communicator().all_reduce_async(data, reduction.op());
      if (tensor.is_sparse()) {
        work.add(std::move(request), [=] { assign_sparse_sum(tensor, data); });
      } else {
        work.add(std::move(request));
      }
    }
  });
}

Backend::Started Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  const Call call{OpType::REDUCE, "hocket:reduce", only(tensors), tensors, options.timeout};
  return issue(call, [&](Work& work) {
    const Reduction reduction(options.reduceOp);
    const int root = static_cast<int>(options.rootRank);
    const Tensor data = work.share(rank_ == root ? reduction.scaled_in_place(tensors.front())
                                                 : reduction.scaled(tensors.front()));
    work.add(communicator().reduce_async(data, root, reduction.op()));
  });
}

Backend::Started Backend::allgather(TensorLists& outputs, Tensors& inputs,
                                    const c10d::AllgatherOptions& options) {
  const Call call{OpType::ALLGATHER, "hocket:all_gather", only(inputs), only(outputs),
                  options.timeout};
  return issue(call, [&](Work& work) {
    const std::vector<Tensor> parts = work.share(call.outputs);
    work.add(communicator().all_gather_async(work.share(inputs.front()), parts));
  });
}

Backend::Started Backend::_allgather_base(at::Tensor& output, at::Tensor& input,
                                          const c10d::AllgatherOptions& options) {
  Tensors outputs{output};
  Tensors inputs{input};
  return allgather_into_tensor_coalesced(outputs, inputs, options);
}

Backend::Started Backend::allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                          const c10d::AllgatherOptions& options) {
  check_pairs("all_gather", outputs.size(), inputs.size());
  const Call call{OpType::_ALLGATHER_BASE, "hocket:all_gather", inputs, outputs, options.timeout};
  return issue(call, [&](Work& work) {
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      work.add(
          communicator().all_gather_async(work.share(inputs[index]), work.share(outputs[index])));
    }
  });
}

// `outputs` has a list for each rank, not for each input.
Backend::Started Backend::allgather_coalesced(TensorLists& outputs, Tensors& inputs,
                                              const c10d::AllgatherOptions& options) {
  Tensors all_outputs;
  for (const Tensors& of_rank : outputs) {
    check_pairs("all_gather_coalesced", of_rank.size(), inputs.size());
    all_outputs.insert(all_outputs.end(), of_rank.begin(), of_rank.end());
  }
  const Call call{OpType::ALLGATHER_COALESCED, "hocket:all_gather", inputs, all_outputs,
                  options.timeout};
  return issue(call, [&](Work& work) {
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      std::vector<Tensor> parts;
      for (const Tensors& of_rank : outputs) {
        parts.push_back(work.share(of_rank[index]));
      }
      work.add(communicator().all_gather_async(work.share(inputs[index]), parts));
    }
  });
}

Backend::Started Backend::gather(TensorLists& outputs, Tensors& inputs,
                                 const c10d::GatherOptions& options) {
  const Call call{OpType::GATHER, "hocket:gather", only(inputs), list_at_root(outputs),
                  options.timeout};
  return issue(call, [&](Work& work) {
    const std::vector<Tensor> parts = work.share(call.outputs);
    const int root = static_cast<int>(options.rootRank);
    work.add(communicator().gather_async(work.share(inputs.front()), parts, root));
  });
}

Backend::Started Backend::gather_into_tensor(at::Tensor& output, at::Tensor& input,
                                             const c10d::GatherOptions& options) {
  return issue({OpType::GATHER, "hocket:gather", input, output, options.timeout}, [&](Work& work) {
    const int root = static_cast<int>(options.rootRank);
    const Tensor whole = rank_ == root ? work.share(output) : Tensor();
    work.add(communicator().gather_async(work.share(input), whole, root));
  });
}

Backend::Started Backend::scatter(Tensors& outputs, TensorLists& inputs,
                                  const c10d::ScatterOptions& options) {
  const Call call{OpType::SCATTER, "hocket:scatter", list_at_root(inputs), only(outputs),
                  options.timeout};
  return issue(call, [&](Work& work) {
    const std::vector<Tensor> parts = work.share(call.inputs);
    const int root = static_cast<int>(options.rootRank);
    work.add(communicator().scatter_async(parts, work.share(outputs.front()), root));
  });
}

Backend::Started Backend::reduce_scatter(Tensors& outputs, TensorLists& inputs,
                                         const c10d::ReduceScatterOptions& options) {
  const Call call{OpType::REDUCE_SCATTER, "hocket:reduce_scatter", only(inputs), only(outputs),
                  options.timeout};
  return issue(call, [&](Work& work) {
    const Reduction reduction(options.reduceOp);
    std::vector<Tensor> parts;
    for (const at::Tensor& input : call.inputs) {
      parts.push_back(work.share(reduction.scaled(input)));
    }
    work.add(
        communicator().reduce_scatter_async(parts, work.share(outputs.front()), reduction.op()));
  });
}

Backend::Started Backend::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                               const c10d::ReduceScatterOptions& options) {
  Tensors outputs{output};
  Tensors inputs{input};
  return reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

Backend::Started Backend::reduce_scatter_tensor_coalesced(
    Tensors& outputs, Tensors& inputs, const c10d::ReduceScatterOptions& options) {
  check_pairs("reduce_scatter", outputs.size(), inputs.size());
  const Call call{OpType::_REDUCE_SCATTER_BASE, "hocket:reduce_scatter", inputs, outputs,
                  options.timeout};
  return issue(call, [&](Work& work) {
    const Reduction reduction(options.reduceOp);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      work.add(communicator().reduce_scatter_async(work.share(reduction.scaled(inputs[index])),
                                                   work.share(outputs[index]), reduction.op()));
    }
  });
}

Backend::Started Backend::alltoall_base(at::Tensor& output, at::Tensor& input,
                                        Splits& output_splits, Splits& input_splits,
                                        const c10d::AllToAllOptions& options) {
  const Call call{OpType::ALLTOALL_BASE, "hocket:all_to_all", input, output, options.timeout};
  return issue(call, [&](Work& work) {
    const std::vector<Tensor> outgoing = share_rows(work, "input", input, input_splits, size_);
    const std::vector<Tensor> incoming = share_rows(work, "output", output, output_splits, size_);
    work.add(communicator().all_to_all_async(outgoing, incoming));
  });
}

Backend::Started Backend::alltoall(Tensors& outputs, Tensors& inputs,
                                   const c10d::AllToAllOptions& options) {
  const Call call{OpType::ALLTOALL, "hocket:all_to_all", inputs, outputs, options.timeout};
  return issue(call, [&](Work& work) {
    const std::vector<Tensor> outgoing = work.share(inputs);
    const std::vector<Tensor> incoming = work.share(outputs);
    work.add(communicator().all_to_all_async(outgoing, incoming));
  });
}

Backend::Started Backend::barrier(const c10d::BarrierOptions& options) {
  return issue({OpType::BARRIER, "hocket:barrier", {}, {}, options.timeout},
               [&](Work& work) { work.add(communicator().barrier_async()); });
}

}  // namespace hocket::pytorch
