#pragma once

#include <optional>
#include <set>

#include "cuda/runtime.hpp"
#include "doubles/fake_memory.hpp"
#include "doubles/fake_pool.hpp"
#include "doubles/fake_streams.hpp"

namespace hocket::test {

/// Stands in for CUDA while it lives. It moves real bytes, late, on a thread of its own, so a
/// forked rank makes its own.
///
/// The host faults if it touches device memory. Bad handles, ranges and devices throw `system`.
/// Races between streams, uses after free and leaks are violations, which fail the test at the end.
/// As CUDA does, it shuts down in an exit handler that it registers when first used.
class FakeCuda final : public detail::CudaRuntime {
 public:
  /// Device `d` has a UUID made from `first_gpu + d`, so ranks can share GPUs or not.
  explicit FakeCuda(int devices = 2, int first_gpu = 0);
  ~FakeCuda() override;

  /// Queues work as a kernel would. It reaches device memory through `host_view`.
  void enqueue(detail::StreamHandle stream, FakeWork work);
  std::byte* host_view(const void* address, std::size_t bytes) const;
  [[nodiscard]] const FakeMemory& memory() const { return memory_; }
  void report(std::string violation) { streams_.report(std::move(violation)); }
  /// Waits for all work, then hands over the violations so far, which no longer fail the test.
  std::vector<std::string> take_violations();
  /// How many copies between two memories have been queued.
  [[nodiscard]] std::size_t transfers() const { return transfers_; }
  [[nodiscard]] std::size_t pinned_bytes_ever() const { return pinned_bytes_ever_; }

  /// The devices on which CUDA would have made a context.
  [[nodiscard]] std::set<int> contexts() const;
  /// Begins a capture, during which any other use of the stream is refused. Null ends it.
  void capture(void* stream) { captured_ = stream; }

  /// Whether a kernel has failed. From then on no work runs, and streams and events throw.
  [[nodiscard]] bool has_trapped() const { return has_trapped_; }
  /// How often `allocate_async` has had to take memory from the system, and how much it keeps idle.
  [[nodiscard]] int scratch_mappings() const { return scratch_.mappings(); }
  [[nodiscard]] std::size_t idle_scratch_bytes() const { return scratch_.idle_bytes(); }

  /// As while another thread holds the driver's lock and waits for the GPU: the query of an event
  /// returns only once that has completed.
  std::atomic<bool> blocks_queries{false};
  std::atomic<int> blocked_queries{0};
  /// As if a framework had cached all that is free: `allocate_async` fails.
  std::atomic<bool> is_full{false};

  int device_count() override { return devices_; }
  int current_device() override;
  void set_device(int device) override;
  void restore_device(int device) noexcept override;
  detail::GpuUuid uuid(int device) override;

  void* allocate(int device, std::size_t bytes) override;
  void free(int device, void* memory) noexcept override;
  void* allocate_pinned(std::size_t bytes) override;
  void free_pinned(void* memory) noexcept override;
  bool is_pinned(const void* host_memory) override;
  void* allocate_async(std::size_t bytes, detail::StreamHandle stream) override;
  void free_async(void* memory, detail::StreamHandle stream) noexcept override;
  void keep_freed_async(int device, std::size_t bytes) noexcept override;

  detail::StreamHandle create_stream(int device) override;
  void destroy(detail::StreamHandle stream) noexcept override;
  bool is_completed(detail::StreamHandle stream) override;
  bool is_capturing(detail::StreamHandle stream) override;
  void synchronize(detail::StreamHandle stream) override;

  detail::EventHandle record(detail::StreamHandle stream) override;
  void destroy(detail::EventHandle event) noexcept override;
  bool is_completed(detail::EventHandle event) override;
  void synchronize(detail::EventHandle event) override;

  void wait_for_event(detail::StreamHandle stream, detail::EventHandle event) override;
  void copy_async(void* to, const void* from, std::size_t bytes,
                  detail::StreamHandle stream) override;
  void copy_from_peer_async(void* to, const void* from, int from_device, std::size_t bytes,
                            detail::StreamHandle stream) override;
  void copy_strided_async(void* to, const void* from, const detail::CopyShape& shape,
                          detail::StreamHandle stream) override;
  void zero_async(void* memory, std::size_t bytes, detail::StreamHandle stream) override;
  void run_async(const detail::SealStep& step, detail::StreamHandle stream) override;

 private:
  /// Both note that the device is in use.
  int checked(int device);
  detail::StreamHandle checked(detail::StreamHandle stream);
  void require_no_trap() const;
  void require_on(int device, const void* address, std::size_t bytes) const;
  void enqueue_copy(void* to, const void* from, std::size_t bytes, detail::StreamHandle stream);
  void release(int device, void* memory);
  FakeStreams::Mark mark_of(detail::EventHandle event);

  int devices_;
  int first_gpu_;
  FakeMemory memory_;
  FakePool scratch_;
  std::atomic<bool> has_trapped_{false};
  FakeStreams streams_{memory_};
  std::mutex events_mutex_;
  std::map<std::uintptr_t, FakeStreams::Mark> events_;
  std::uintptr_t last_event_ = 0;
  std::atomic<unsigned> contexts_{0};  ///< A bit for each device.
  std::atomic<void*> captured_{nullptr};
  std::atomic<int> live_streams_{0};
  std::atomic<std::size_t> transfers_{0};
  std::atomic<std::size_t> pinned_bytes_ever_{0};
};

/// While it lives there is a GPU: a real one if the machine has it, otherwise a FakeCuda.
class AnyGpu {
 public:
  explicit AnyGpu(int fake_devices = 2, int first_fake_gpu = 0) {
    if (detail::find_cuda_runtime() == nullptr) {
      fake_.emplace(fake_devices, first_fake_gpu);
    }
  }

  /// Null on a real GPU.
  FakeCuda* fake() { return fake_ ? &*fake_ : nullptr; }

 private:
  std::optional<FakeCuda> fake_;
};

}  // namespace hocket::test
