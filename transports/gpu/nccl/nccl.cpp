// Communicators are made with `blocking = 0`, the only kind that is safe to abort. Any call on one
// may return before it is done, and its real outcome is then the communicator's "async error".

#include "gpu/nccl/nccl.hpp"

#include <bit>
#include <mutex>
#include <thread>
#include <utility>

#include "base/clock.hpp"
#include "base/errors.hpp"
#include "base/exit.hpp"
#include "gpu/nccl/launcher.hpp"
#include "gpu/nccl/settings.hpp"

namespace hocket::detail {

namespace {

constexpr Duration wait_for_true_cause = std::chrono::seconds(1);
constexpr Duration longest_finalize = std::chrono::seconds(1);
/// A launch that takes longer is probably connecting, and so waiting for other ranks.
constexpr Duration longest_plain_launch = std::chrono::milliseconds(5);

std::string describe_nccl_error(const NcclApi& api, ncclResult_t result) {
  const std::string_view details = api.get_last_error(nullptr);
  return fmt::format("NCCL reports: {}{}{}", api.get_error_string(result),
                     details.empty() ? "" : ": ", details);
}

class NcclClique final : public Clique {
 public:
  NcclClique(const NcclApi& api, const CliqueId& id, int rank, int size, cuda::Stream stream)
      : api_(api), rank_(rank), size_(size), stream_(std::move(stream)) {
    const cuda::DeviceGuard guard(stream_.device());
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    note(api.comm_init_rank_config(&comm_, size, std::bit_cast<ncclUniqueId>(id), rank, &config));
  }

  [[nodiscard]] bool can_carry(const Signature& signature) const override {
    return !is_scan(signature.verb) && (!reduces(signature.verb) || to_nccl(signature).has_value());
  }

  bool is_ready() override {
    const ncclResult_t state = poll();
    throw_if_error_stands();
    return state == ncclSuccess;
  }

  bool has_reached(const cuda::Event& event) override {
    const bool completed = event.is_completed();
    const ncclResult_t state = poll();
    throw_if_error_stands();
    return completed && (state == ncclSuccess || state == ncclInProgress);
  }

  void launch(const Call& call) override {
    copy_own_part(call, rank_, stream_);
    unless_ended([&] { return issue({api_, comm_, rank_, size_, stream_}, call); });
    finish_launch();
  }

  void launch(const Transfer& transfer) override {
    const std::size_t bytes = transfer.bytes();
    unless_ended([&] {
      return transfer.signature.verb == Verb::send
                 ? api_.send(transfer.data, bytes, ncclUint8, transfer.peer, comm_,
                             stream_.native())
                 : api_.recv(transfer.data, bytes, ncclUint8, transfer.peer, comm_,
                             stream_.native());
    });
    finish_launch();
  }

  void abort() noexcept override {
    std::unique_lock lock(in_nccl_);
    if (ncclComm_t comm = std::exchange(comm_, nullptr)) {
      lock.unlock();
      api_.comm_abort(comm);
    }
  }

  void close() noexcept override {
    if (poll() == ncclSuccess) {
      note(api_.comm_finalize(comm_));
      if (settle(longest_finalize) == ncclSuccess) {
        api_.comm_destroy(std::exchange(comm_, nullptr));
      }
    }
    abort();
  }

 private:
  void note(ncclResult_t result) {
    if (result != ncclSuccess && result != ncclInProgress && !error_) {
      error_ = describe_nccl_error(api_, result);
      failed_at_ = Clock::now();
    }
  }

  void unless_ended(const auto& call) {
    const std::scoped_lock lock(in_nccl_);
    if (comm_ != nullptr) {
      note(call());
    }
  }

  /// NCCL launches on a thread of its own. A short wait for that saves the work of coming back.
  void finish_launch() {
    settle(longest_plain_launch);
    static std::once_flag has_started;
    std::call_once(has_started, renew_exit_handler);
  }

  void throw_if_error_stands() const {
    if (error_ && Clock::now() - failed_at_ >= wait_for_true_cause) {
      fail(ErrorCode::system, "{}", *error_);
    }
  }

  ncclResult_t poll() {
    ncclResult_t state = ncclInternalError;
    if (!error_) {
      unless_ended([&] {
        const ncclResult_t result = api_.comm_get_async_error(comm_, &state);
        return result == ncclSuccess ? state : result;
      });
    }
    return error_ ? ncclInternalError : state;
  }

  ncclResult_t settle(Duration limit) {
    const TimePoint deadline = Clock::now() + limit;
    while (poll() == ncclInProgress && Clock::now() < deadline) {
      std::this_thread::yield();
    }
    return poll();
  }

  const NcclApi& api_;
  int rank_;
  int size_;
  cuda::Stream stream_;
  std::mutex in_nccl_;  ///< Keeps `abort` out. Never held around our own calls to CUDA.
  ncclComm_t comm_ = nullptr;
  std::optional<std::string> error_;
  TimePoint failed_at_;
};

}  // namespace

std::string why_no_nccl() {
  const LoadedNccl loaded = load_nccl();
  return loaded.api == nullptr ? loaded.why_missing : why_nccl_would_block();
}

CliqueId make_clique_id() {
  const NcclApi& api = *load_nccl().api;
  ncclUniqueId id{};
  if (const ncclResult_t result = api.get_unique_id(&id); result != ncclSuccess) {
    fail(ErrorCode::system, "{}", describe_nccl_error(api, result));
  }
  return std::bit_cast<CliqueId>(id);
}

std::unique_ptr<Clique> join_clique(const CliqueId& id, int rank, int size,
                                    const cuda::Stream& stream) {
  return std::make_unique<NcclClique>(*load_nccl().api, id, rank, size, stream);
}

}  // namespace hocket::detail
