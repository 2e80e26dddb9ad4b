#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "cuda/copy_shape.hpp"
#include "cuda/seal_step.hpp"
#include "hocket/export.hpp"

namespace hocket::detail {

struct StreamHandle {
  int device = 0;
  void* native = nullptr;  ///< A cudaStream_t. Null is the device's default stream.

  friend bool operator==(StreamHandle, StreamHandle) = default;
};

struct EventHandle {
  int device = 0;
  void* native = nullptr;
};

using GpuUuid = std::array<std::uint8_t, 16>;

/// Everything that the library asks of CUDA, so that tests can put a double in its place.
///
/// Thread-safe. A refusal throws `system`. A call that names a device makes no context on any
/// other, and disturbs neither the thread's current device nor a stream capture elsewhere.
class CudaRuntime {
 public:
  CudaRuntime() = default;
  CudaRuntime(const CudaRuntime&) = delete;
  CudaRuntime& operator=(const CudaRuntime&) = delete;
  virtual ~CudaRuntime() = default;

  /// At least one.
  virtual int device_count() = 0;
  /// Of the calling thread.
  virtual int current_device() = 0;
  /// Makes a context there, which takes hundreds of megabytes.
  virtual void set_device(int device) = 0;
  /// Goes back to an earlier `current_device`, which may only have been the default: no context.
  virtual void restore_device(int device) noexcept = 0;
  /// The same in every process, however each numbers its devices.
  virtual GpuUuid uuid(int device) = 0;

  // The two `free`s wait for all queued work, of the device and of every device. So never call them
  // on a thread that a stream is waiting for. Sizes are never zero.

  virtual void* allocate(int device, std::size_t bytes) = 0;
  virtual void free(int device, void* memory) noexcept = 0;
  /// Host memory that every device can copy to and from while the host goes on. Makes a context on
  /// the current one.
  virtual void* allocate_pinned(std::size_t bytes) = 0;
  virtual void free_pinned(void* memory) noexcept = 0;
  virtual bool is_pinned(const void* host_memory) = 0;
  /// Device memory that exists between these two points of the stream. Neither call waits.
  virtual void* allocate_async(std::size_t bytes, StreamHandle stream) = 0;
  virtual void free_async(void* memory, StreamHandle stream) noexcept = 0;
  /// How much of what `free_async` frees stays ready for reuse past a synchronisation. At first
  /// none.
  virtual void keep_freed_async(int device, std::size_t bytes) noexcept = 0;

  /// A stream that does not synchronise with the default one.
  virtual StreamHandle create_stream(int device) = 0;
  /// Queued work still runs.
  virtual void destroy(StreamHandle stream) noexcept = 0;
  virtual bool is_completed(StreamHandle stream) = 0;
  /// Whether its work goes into a CUDA graph, instead of running.
  virtual bool is_capturing(StreamHandle stream) = 0;
  /// Has no timeout: where a deadline applies, poll an event instead.
  virtual void synchronize(StreamHandle stream) = 0;

  /// A new event, which points at the work queued so far.
  virtual EventHandle record(StreamHandle stream) = 0;
  virtual void destroy(EventHandle event) noexcept = 0;
  virtual bool is_completed(EventHandle event) = 0;
  virtual void synchronize(EventHandle event) = 0;

  // The rest queue work on `stream` and return at once.

  /// Later work waits for `event`, of any device.
  virtual void wait_for_event(StreamHandle stream, EventHandle event) = 0;
  /// Between host memory and the stream's device, or within that device. With host memory that is
  /// not pinned, this may wait for the stream.
  virtual void copy_async(void* to, const void* from, std::size_t bytes, StreamHandle stream) = 0;
  /// From another device to the stream's.
  virtual void copy_from_peer_async(void* to, const void* from, int from_device, std::size_t bytes,
                                    StreamHandle stream) = 0;
  /// A kernel, within the stream's device.
  virtual void copy_strided_async(void* to, const void* from, const CopyShape& shape,
                                  StreamHandle stream) = 0;
  virtual void zero_async(void* memory, std::size_t bytes, StreamHandle stream) = 0;
  /// A kernel. If the step fails, the device runs nothing more, and every call for it throws.
  virtual void run_async(const SealStep& step, StreamHandle stream) = 0;
};

/// The runtime in use, or null without a GPU. The first call starts CUDA, which a forked child then
/// cannot use, so CPU work must never get here.
CudaRuntime* find_cuda_runtime();

/// The same, but throws `unsupported`, with the reason, rather than return null.
CudaRuntime& cuda_runtime();

/// Puts `replacement` in place of the real runtime; null brings that back. Exported, so that the
/// wheel can be tested too.
HOCKET_API void replace_cuda_runtime(CudaRuntime* replacement) noexcept;

struct SystemRuntime {
  CudaRuntime* runtime;
  std::string why_missing;
};

/// Defined by whichever of `toolkit_runtime.cpp` and `no_runtime.cpp` the build has.
SystemRuntime start_system_runtime();

}  // namespace hocket::detail
