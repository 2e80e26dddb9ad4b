#include "gpu/gpu_work.hpp"

#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "cuda/framework_cache.hpp"
#include "gpu/gpu_context.hpp"
#include "tensor/gpu.hpp"

namespace hocket::detail {

Tensor GpuWork::scratch(const Sizes& sizes, DType dtype, Device device) {
  try {
    return scratch_.emplace_back(stream_ordered_empty(sizes, dtype, device));
  } catch (const Error& error) {
    if (context_ != nullptr || error.code() != ErrorCode::system) {
      throw;
    }
  }
  release_gpu_cache();
  return scratch_.emplace_back(stream_ordered_empty(sizes, dtype, device));
}

void GpuWork::begin(GpuContext& context, std::size_t parts) {
  called_.emplace(cuda::current_stream(context.device));
  context_ = &context;
  janitor_ = context.janitor;
  parts_ = parts;
}

void GpuWork::begin_on_host(const GpuContext& context) {
  janitor_ = context.janitor;
  note_staging();
}

bool GpuWork::is_due() {
  is_due_ = is_due_ || called().is_completed();
  if (!is_due_) {
    context_->expect_news_for_caller();
    const TimePoint now = Clock::now();
    awaited_since_ = awaited_since_.value_or(now);
    if (const Duration timeout = context_->monitor.timeout(); now - *awaited_since_ >= timeout) {
      const Members& members = context_->members;
      throw make_error(ErrorCode::timeout,
                       fmt::format("{} timed out after {} in group \"{}\": its stream on {} is "
                                   "still busy with work from before the call",
                                   members.describe(members.rank()), describe_duration(timeout),
                                   members.name(), to_string(context_->device)),
                       {members.rank()});
    }
  }
  return is_due_;
}

void GpuWork::queue_write_backs(const cuda::Stream& stream) {
  if (!write_backs_.empty()) {
    const cuda::StreamGuard guard(stream);
    for (const auto& [packed, destination] : write_backs_) {
      destination.copy_(packed);
    }
    write_backs_.clear();
    written_back_.emplace(stream);
  }
}

cuda::Event GpuWork::note_launch(const cuda::Stream& stream) {
  if (parts_ == 1) {
    queue_write_backs(stream);
  }
  return launched_.emplace_back(stream);
}

bool GpuWork::write_back() {
  queue_write_backs(context_->to_gpu);
  if (written_back_ && !written_back_->is_completed()) {
    context_->expect_news();
    return false;
  }
  return true;
}

bool GpuWork::is_launched() const {
  return context_ != nullptr && !context_->is_cancelled() && launched_.size() >= parts_ &&
         write_backs_.empty();
}

bool GpuWork::order_before(const cuda::Stream& stream) {
  if (!is_launched()) {
    return false;
  }
  is_relied_on_ = true;
  for (const cuda::Event& event : launched_) {
    stream.wait(event);
  }
  if (written_back_) {
    stream.wait(*written_back_);
  }
  if (last_seal_ != 0) {
    context_->queue.seals->guard(last_seal_, stream);
  }
  return true;
}

void GpuWork::discard(std::vector<Tensor> tensors) const {
  if (!tensors.empty()) {
    janitor_->add([last_use = std::move(tensors)] {});
  }
}

void GpuWork::end(bool still_in_use) {
  write_backs_.clear();
  if (still_in_use) {
    kept_.insert(kept_.end(), scratch_.begin(), scratch_.end());
  }
  if (!scratch_.empty()) {  // By now the caller's stream may be gone, or being captured.
    try {
      const cuda::StreamGuard guard(context_->queue.stream);
      context_->queue.stream.wait(called());
      scratch_.clear();
    } catch (const Error&) {
      scratch_.clear();  // A broken GPU runs nothing more.
    }
  }
  discard(std::move(kept_));
  context_ = nullptr;
}

}  // namespace hocket::detail
