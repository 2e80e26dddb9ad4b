// A sparse collective is three dense ones on host memory: the ranks swap outlines, from which they
// learn how much to expect, and then indices and values follow. For a sum, every rank gathers the
// same entries and coalesces them in the same order, so all end with the same bits.

#include "api/sparse.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/errors.hpp"
#include "failure/history.hpp"
#include "gpu/gpu_work.hpp"
#include "tensor/access.hpp"
#include "tensor/gpu.hpp"
#include "tensor/impl.hpp"

namespace hocket::detail {

namespace {

/// What ranks must agree on beyond the signature, in a fixed size.
struct SparseShape {
  explicit SparseShape(const Tensor& tensor)
      : dim(tensor.dim()), sparse_dim(tensor.indices().sizes()[0]) {
    std::copy_n(tensor.sizes().begin(), std::min(dim, std::ssize(first_sizes)),
                first_sizes.begin());
    for (const std::int64_t size : tensor.sizes()) {
      digest = mix(digest, size);
    }
  }

  [[nodiscard]] std::string describe() const {
    const std::int64_t shown = std::min(dim, std::ssize(first_sizes));
    return fmt::format("sizes {}{}, of which {} sparse",
                       describe_sizes({first_sizes.begin(), first_sizes.begin() + shown}),
                       dim > shown ? fmt::format(" and {} more", dim - shown) : "", sparse_dim);
  }
  friend bool operator==(const SparseShape&, const SparseShape&) = default;

  std::int64_t dim;
  std::int64_t sparse_dim;
  std::array<std::int64_t, 8> first_sizes{};
  std::uint64_t digest = 0;
};

struct Outline {
  SparseShape shape;
  std::int64_t nnz;
};

Block bytes_of_tensor(const Tensor& contiguous) {
  return {static_cast<std::byte*>(contiguous.data_ptr()), contiguous.nbytes()};
}

class SparsePhases final : public Phases {
 public:
  /// `offered` is what this rank contributes, on the host.
  SparsePhases(const Tensor& tensor, const Tensor& offered, const Operation& operation, int rank,
               int size)
      : tensor_(tensor),
        whole_(operation.call),
        gpu_(operation.holdings.gpu.get()),
        rank_(rank),
        own_{offered.indices().contiguous(), offered.values().contiguous()},
        outlines_(size, {SparseShape(tensor), offered.nnz()}) {
    phase_.signature = {.count = sizeof(Outline), .verb = Verb::all_gather};
    phase_.input.first = {reinterpret_cast<std::byte*>(&outlines_[rank]), sizeof(Outline)};
    phase_.output.first = {reinterpret_cast<std::byte*>(outlines_.data()), sizeof(Outline)};
  }

  Call& current() override { return phase_; }

  bool advance() override {
    switch (++phases_done_) {
      case 1:
        check_shapes();
        make_room();
        spread(own_.indices, indices_);
        return true;
      case 2:
        spread(own_.values, values_);
        return true;
      default:
        return false;
    }
  }

  void finish() override {
    std::vector unused{tensor_.indices(), tensor_.values()};
    if (is_sum() || rank_ != whole_.signature.root) {
      const Tensor entries =
          make_sparse(is_sum() ? cat(indices_, 1) : indices_.front(), all_values_, tensor_.sizes());
      const Tensor result = to_own_device(is_sum() ? entries.coalesce() : entries);
      *TensorAccess::impl(tensor_).sparse = {result.indices(), result.values()};
    }
    if (gpu_ != nullptr) {
      unused.push_back(std::exchange(tensor_, {}));
      gpu_->discard(std::move(unused));
    }
    // The request may be kept for long.
    own_ = {};
    indices_.clear();
    values_.clear();
    all_values_ = {};
  }

 private:
  [[nodiscard]] bool is_sum() const { return whole_.signature.verb == Verb::all_reduce; }

  /// On a stream of its own, since the caller's may be waiting for a later call.
  [[nodiscard]] Tensor to_own_device(const Tensor& result) const {
    if (gpu_ == nullptr) {
      return result;
    }
    const cuda::StreamGuard guard{cuda::Stream(tensor_.device())};
    return result.to(tensor_.device());
  }

  void check_shapes() const {
    const SparseShape& first = outlines_.front().shape;
    const auto odd = std::find_if(outlines_.begin(), outlines_.end(),
                                  [&](const Outline& outline) { return outline.shape != first; });
    if (odd != outlines_.end()) {
      const int peer = static_cast<int>(odd - outlines_.begin());
      throw make_error(ErrorCode::mismatch,
                       fmt::format("ranks disagree on the sparse tensor of collective {}, {}"
                                   "\n  rank 0: {}\n  rank {}: {}",
                                   whole_.sequence, describe(whole_.signature), first.describe(),
                                   peer, odd->shape.describe()),
                       {0, peer});
    }
  }

  /// For the entries of each rank that contributes.
  void make_room() {
    if (!is_sum() && rank_ == whole_.signature.root) {
      indices_ = {own_.indices};
      values_ = {own_.values};
      return;
    }
    const std::span senders =
        is_sum() ? outlines_ : std::span(outlines_).subspan(whole_.signature.root, 1);
    Sizes sizes = own_.values.sizes();
    sizes[0] = 0;
    for (const Outline& sender : senders) {
      sizes[0] += sender.nnz;
    }
    all_values_ = Tensor::empty(sizes, tensor_.dtype());
    std::int64_t row = 0;
    for (const auto& [shape, nnz] : senders) {
      indices_.push_back(Tensor::empty({shape.sparse_dim, nnz}, DType::int64));
      values_.push_back(all_values_.narrow(0, row, nnz));
      row += nnz;
    }
  }

  /// Makes the next phase the one that fills `parts`.
  void spread(const Tensor& own, const std::vector<Tensor>& parts) {
    phase_ = {};
    if (is_sum()) {
      phase_.signature = {.verb = Verb::all_gather, .traits = trait::uneven};
      phase_.input.first = bytes_of_tensor(own);
      for (const Tensor& part : parts) {
        phase_.signature.count += phase_.output.list.emplace_back(bytes_of_tensor(part)).count;
      }
    } else {
      phase_.input.first = phase_.output.first = bytes_of_tensor(parts.front());
      phase_.signature = {phase_.output.first.count, whole_.signature.root, Verb::broadcast};
    }
  }

  Tensor tensor_;
  const Call& whole_;
  const GpuWork* gpu_;  ///< Null for a CPU tensor.
  int rank_;
  SparseParts own_;
  std::vector<Outline> outlines_;
  std::vector<Tensor> indices_;
  std::vector<Tensor> values_;  ///< Views of `all_values_`.
  Tensor all_values_;
  Call phase_;
  int phases_done_ = 0;
};

Tensor without_entries(const Tensor& tensor) {
  Sizes sizes = tensor.values().sizes();
  sizes[0] = 0;
  return make_sparse(Tensor::empty({tensor.indices().sizes()[0], 0}, DType::int64),
                     Tensor::empty(sizes, tensor.dtype()), tensor.sizes());
}

}  // namespace

[[gnu::noinline]] void marshal_sparse(const Tensor& tensor, int rank, int size,
                                      Operation& operation) {
  Signature& signature = operation.call.signature;
  signature.traits = trait::sparse;
  if (is_on_gpu(tensor)) {
    refuse_capture(to_string(signature.verb), cuda::current_stream(tensor.device()));
    operation.call.device = tensor.device();
    operation.holdings.gpu = std::make_shared<GpuWork>();
  }
  Tensor offered = without_entries(tensor);
  if (signature.verb == Verb::all_reduce) {
    if (signature.op != ReduceOp::sum) {
      fail(ErrorCode::unsupported, "all_reduce: `op` is {}, expected sum, as `data` is sparse",
           to_string(signature.op));
    }
    offered = tensor.to({}).coalesce();
  } else if (rank == signature.root) {
    // Made anew to check the indices, which callers can write to.
    offered = Tensor::sparse_coo(tensor.indices().to({}), tensor.values().to({}), tensor.sizes());
  }
  operation.holdings.borrows =
      TensorAccess::is_borrowed(offered.indices()) || TensorAccess::is_borrowed(offered.values());
  operation.holdings.phases =
      std::make_unique<SparsePhases>(tensor, offered, operation, rank, size);
}

}  // namespace hocket::detail
