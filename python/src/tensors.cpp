#include "tensors.hpp"

#include <ATen/DLConvertor.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <mutex>

#include "errors.hpp"
#include "interpreter.hpp"

namespace hocket::pytorch {

namespace {

/// By way of c10's device registry, which needs neither CUDA's headers nor its libraries.
c10::Stream torch_stream(at::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

/// hocket only moves one-byte floats, so those that it has no name for can travel under another's.
bool travels_as_float8(at::ScalarType type) {
  return at::elementSize(type) == 1 && at::isFloatingType(type) && type != at::kFloat8_e4m3fn &&
         type != at::kFloat8_e5m2;
}

}  // namespace

struct Loans::Loan {
  /// What hocket gets in place of the original. Its deleter ends the loan.
  static DLManagedTensor* lend(const std::shared_ptr<Loan>& loan) {
    return new DLManagedTensor{
        loan->original->dl_tensor, new std::shared_ptr(loan), [](DLManagedTensor* self) {
          auto* owner = static_cast<std::shared_ptr<Loan>*>(self->manager_ctx);
          (*owner)->end();
          delete owner;
          delete self;
        }};
  }

  void end() {
    const WithoutGil unlocked;  // Another thread may be ending it, and need the GIL for that.
    std::call_once(has_ended, [this] { original->deleter(original); });
  }

  DLManagedTensor* original = nullptr;
  std::once_flag has_ended;
};

void Loans::end() const {
  for (const std::shared_ptr<Loan>& loan : on_gpu_) {
    loan->end();
  }
}

Tensor Loans::share_strided(const at::Tensor& tensor) {
  if (tensor.is_conj() || tensor.is_neg()) {
    refuse("the tensor is a lazily conjugated or negated view, expected one whose memory holds ",
           "its values; call resolve_conj() and resolve_neg() first");
  }
  DLManagedTensor* managed = at::toDLPack(
      travels_as_float8(tensor.scalar_type()) ? tensor.view(at::kFloat8_e4m3fn) : tensor);
  if (tensor.is_cuda()) {
    on_gpu_.emplace_back(std::make_shared<Loan>())->original = managed;
    managed = Loan::lend(on_gpu_.back());
  }
  try {
    return from_dlpack(managed);
  } catch (const Error& error) {
    managed->deleter(managed);
    fail(error.code(), "cannot use a tensor of ", tensor.scalar_type(), " on ", tensor.device(),
         " (", error.what(), ")");
  }
}

Tensor Loans::share(const at::Tensor& tensor) {
  if (tensor.layout() == at::kStrided) {
    return share_strided(tensor);
  }
  if (!tensor.is_sparse()) {
    fail(ErrorCode::unsupported, "the tensor's layout is ", tensor.layout(),
         ", expected torch.strided or torch.sparse_coo");
  }
  return Tensor::sparse_coo(share_strided(tensor._indices()), share_strided(tensor._values()),
                            tensor.sizes().vec());
}

std::vector<Tensor> Loans::share(at::TensorList tensors) {
  std::vector<Tensor> shared;
  shared.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) {
    shared.push_back(share(tensor));
  }
  return shared;
}

void assign_sparse_sum(const at::Tensor& target, const Tensor& source) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  const at::Tensor entries = at::_sparse_coo_tensor_unsafe(
      at::fromDLPack(to_dlpack(source.indices())), at::fromDLPack(to_dlpack(source.values())),
      target.sizes(), target.options(), /*is_coalesced=*/true);
  target.copy_(entries);
  if (target.is_cuda()) {
    torch_stream(target.device()).synchronize();  // The waiter may be on another stream.
  }
}

cuda::Stream current_stream(at::Device gpu) {
  auto* native = static_cast<CUstream_st*>(torch_stream(gpu).native_handle());
  return cuda::Stream::wrap(native, Device(DeviceType::cuda, gpu.index()));
}

OnTorchStream::OnTorchStream(at::Device device) {
  if (device.is_cuda()) {
    guard_.emplace(current_stream(device));
  }
}

}  // namespace hocket::pytorch
