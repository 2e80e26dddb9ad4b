#include "work.hpp"

#include <ATen/record_function.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/engine.h>

#include <algorithm>
#include <utility>

#include "errors.hpp"
#include "interpreter.hpp"

namespace hocket::pytorch {

namespace {

/// As long as the helper thread may take to notice new work.
constexpr Milliseconds head_start{1};

thread_local int callback_depth = 0;

std::optional<std::vector<at::Tensor>> profiled_inputs(const Call& call) {
  return at::hasCallbacks() ? std::optional(call.inputs.vec()) : std::nullopt;
}

/// Whether `request` ends, well or badly, within `limit`.
bool ends_within(Request& request, std::chrono::nanoseconds limit) {
  try {
    return request.wait_for(limit);
  } catch (const Error&) {
    return true;
  }
}

c10::intrusive_ptr<c10::ivalue::Future> make_future(at::TensorList outputs) {
  std::vector<c10::Device> gpus;
  for (const at::Tensor& output : outputs) {
    if (output.is_cuda()) {
      gpus.push_back(output.device());
    }
  }
  return c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), std::move(gpus));
}

void settle(c10::ivalue::Future& future, const std::exception_ptr& failure,
            const std::vector<at::Tensor>& outputs) {
  ++callback_depth;
  const auto leave = c10::make_scope_exit([] { --callback_depth; });
  // Or torch would make this thread a context on GPU 0.
  const c10::OptionalDeviceGuard on_its_gpu(
      future.devices().empty() ? std::nullopt : std::optional(future.devices().front()));
  if (failure) {
    future.setError(failure);
  } else {
    future.markCompleted(c10::IValue(outputs));
  }
}

}  // namespace

at::Device Call::device() const {
  const at::TensorList tensors = inputs.empty() ? outputs : inputs;
  return tensors.empty() ? at::Device(at::kCPU) : tensors.front().device();
}

Work::Work(const Call& call, int rank, std::uint64_t sequence, Doubts doubts)
    : c10d::Work(rank, call.type, at::hasCallbacks() ? call.title : nullptr, profiled_inputs(call)),
      timeout_(call.timeout),
      sequence_(sequence),
      doubts_(std::move(doubts)) {}

bool Work::is_calling_back() { return callback_depth > 0; }

c10::intrusive_ptr<Work> Work::self() { return c10::intrusive_ptr<Work>::reclaim_copy(this); }

void Work::add(Request request, std::function<void()> epilogue) {
  if (epilogue) {
    needs_host_ = true;
    request.on_complete([work = self(), epilogue = std::move(epilogue)](const Error* error) {
      try {
        if (error == nullptr) {
          epilogue();
        }
      } catch (...) {
        work->note(std::current_exception());
      }
    });
  }
  requests_.push_back(std::move(request));
}

void Work::include(const Call& call) {
  outputs_.insert(outputs_.end(), call.outputs.begin(), call.outputs.end());
  has_transfers_ = has_transfers_ || c10d::isP2POp(call.type);
  const at::Device device = call.device();
  needs_host_ = needs_host_ || !device.is_cuda() || gpu_.value_or(device) != device;
  gpu_ = device.is_cuda() ? device : gpu_;
}

void Work::seal() {
  is_sealed_ = true;
  holds_back_ = false;
  if (recordFunctionEndCallback_) {
    watch();
  }
}

void Work::note(const std::exception_ptr& failure) const {
  const std::lock_guard lock(mutex_);
  if (!failure_) {
    failure_ = failure;
  }
}

bool Work::isCompleted() {
  return !holds_back_ && std::ranges::all_of(requests_, &Request::is_completed);
}

bool Work::isSuccess() const { return !exception(); }

std::exception_ptr Work::exception() const {
  try {
    for (Request& request : requests_) {
      if (request.is_completed()) {
        request.wait();
      }
    }
  } catch (const Error& error) {
    note(to_torch(error));
  }
  const std::lock_guard lock(mutex_);
  return failure_;
}

int Work::sourceRank() const {
  if (requests_.empty() || !requests_.back().is_completed()) {
    refuse("the source of a receive is known only after wait()");
  }
  return with_torch_errors([&] { return requests_.back().wait().source; });
}

std::vector<at::Tensor> Work::result() { return outputs_; }

void Work::await(Milliseconds limit) {
  using Clock = std::chrono::steady_clock;
  const WithoutGil unlocked;
  const bool is_limited = limit > limit.zero();
  const auto deadline = is_limited ? Clock::now() + limit : Clock::time_point::max();
  const auto next_stretch = [&]() -> Clock::duration {
    return is_limited ? std::min<Clock::duration>(between_signal_checks, deadline - Clock::now())
                      : between_signal_checks;
  };
  for (Request& request : requests_) {
    try {
      while (!ends_within(request, next_stretch())) {
        check_signals();
        if (Clock::now() >= deadline) {
          fail(ErrorCode::timeout, "Timed out waiting ", limit.count(), "ms for ",
               c10d::opTypeToString(opType_), ", which is still under way");
        }
      }
    } catch (...) {
      // The caller has given up on it, and would not want to wait for it again on the way out.
      ++*doubts_;
      request.on_complete([doubts = doubts_] { --*doubts; });
      throw;
    }
  }
}

void Work::hold_stream(at::Device gpu) {
  const WithoutGil unlocked;
  const cuda::Stream stream = current_stream(gpu);
  for (Request& request : requests_) {
    with_torch_errors([&] { request.wait_on(stream); });
  }
}

// A future records its events on the current stream, and the caller's must stay free to compute.
void Work::complete_with_event(c10::ivalue::Future& future, at::Device gpu) {
  const WithoutGil unlocked;
  const c10::StreamGuard aside(
      c10::impl::VirtualGuardImpl(gpu.type()).getStreamFromGlobalPool(gpu, true));
  const cuda::Stream stream = current_stream(gpu);
  try {
    if (std::ranges::all_of(requests_, [&](Request& each) { return each.try_wait_on(stream); })) {
      future.markCompleted(c10::IValue(outputs_));
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it reaches the future as on the CPU.
  }
}

bool Work::wait(Milliseconds timeout) {
  if (holds_back_) {
    refuse("coalesced sends and receives start at the end of their block; wait for them after it");
  }
  const Milliseconds limit = timeout > timeout.zero() ? timeout : timeout_;
  if (gpu_ && !needs_host_ && limit <= limit.zero()) {
    hold_stream(*gpu_);
  } else {
    await(limit);
  }
  if (const std::exception_ptr failure = exception()) {
    std::rethrow_exception(failure);
  }
  loans_.end();
  synchronize();
  return true;
}

void Work::watch() {
  if (is_watched_.exchange(true)) {
    return;
  }
  unfinished_ = requests_.size() + 1;
  const auto count_down = [work = self()] {
    if (--work->unfinished_ == 0) {
      work->conclude();
    }
  };
  for (Request& request : requests_) {
    request.on_complete([this, count_down](const Error* error) {
      if (error != nullptr) {
        note(to_torch(*error));
      }
      count_down();
    });
  }
  count_down();
}

void Work::conclude() {
  std::unique_lock lock(mutex_);
  is_concluded_ = true;
  const std::exception_ptr failure = failure_;
  const c10::intrusive_ptr<c10::ivalue::Future> future = future_;
  lock.unlock();
  finish(failure);
  if (future && !future->completed()) {
    settle(*future, failure, outputs_);
  }
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture() {
  if (!is_sealed_) {
    refuse("coalesced calls have a future only after the end of their block");
  }
  c10::intrusive_ptr<c10::ivalue::Future> future = make_future(outputs_);
  // A message would have to wait for its partner first.
  if (gpu_ && !needs_host_ && !has_transfers_ && !future->devices().empty()) {
    complete_with_event(*future, *gpu_);
  }
  std::unique_lock lock(mutex_);
  if (future_) {
    return future_;
  }
  future_ = std::move(future);
  if (future_->completed()) {
    return future_;
  }
  const bool was_concluded = is_concluded_;
  lock.unlock();
  if (was_concluded) {
    settle(*future_, exception(), outputs_);
  } else {
    watch();
    help_future();
  }
  return future_;
}

// Waiting on a future is a plain sleep, which neither drives the requests nor notices Ctrl-C.
void Work::help_future() {
  if (has_transfers_ || future_->completed()) {
    return;  // A transfer's partner may depend on what the caller does next.
  }
  if (is_calling_back()) {
    // Hooks such as PowerSGD wait on it right here, in the one thread that could complete it.
    await({});
  } else if (torch::autograd::get_current_graph_task_id() >= 0 && !holds_gil()) {
    // This is DDP, which sleeps on its futures in a callback at the end of the backward pass. Ours
    // is queued first, so the sleep never happens.
    if (future_->devices().empty()) {
      torch::autograd::Engine::get_default_engine().queue_callback(
          [work = self()] { work->await({}); });
    }
  } else if (future_->devices().empty() && !requests_.empty()) {
    const WithoutGil unlocked;
    ends_within(requests_.back(), head_start);
  }
}

}  // namespace hocket::pytorch
