#pragma once

#include <memory>

#include "hocket/device.hpp"
#include "hocket/export.hpp"
#include "hocket/tensor.hpp"

struct CUstream_st;  // What a cudaStream_t points to.

/// GPUs, streams and pinned memory. Without a GPU, or in a build without CUDA, everything here but
/// `device_count` and `is_pinned` throws `unsupported`. A refusal by CUDA throws `system`.
namespace hocket::cuda {

/// How many GPUs this process can use.
HOCKET_API int device_count();

/// The calling thread's GPU, which is also CUDA's own current device.
HOCKET_API Device current_device();
HOCKET_API void set_device(Device device);

/// Makes a GPU current on this thread until the end of the scope.
class HOCKET_API DeviceGuard {
 public:
  explicit DeviceGuard(Device device);
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  Device previous_;
};

class Event;

/// A queue of work on one GPU. Copies refer to the same queue.
class HOCKET_API Stream {
 public:
  /// A new stream, which does not synchronise with the default one.
  explicit Stream(Device device = DeviceType::cuda);
  /// Someone else's `cudaStream_t`, which must outlive its use here. Null is the default stream.
  static Stream wrap(CUstream_st* native, Device device = DeviceType::cuda);

  [[nodiscard]] Device device() const noexcept { return device_; }
  /// The `cudaStream_t`.
  [[nodiscard]] CUstream_st* native() const noexcept { return native_.get(); }

  /// Makes work queued from now on wait for `event`, of any GPU. Does not block the host.
  void wait(const Event& event) const;
  /// Whether all queued work is done.
  [[nodiscard]] bool is_completed() const;
  /// Blocks the host until it is.
  void synchronize() const;

  friend bool operator==(const Stream&, const Stream&) noexcept = default;

 private:
  Stream(Device device, std::shared_ptr<CUstream_st> native) noexcept;

  Device device_;
  std::shared_ptr<CUstream_st> native_;
};

/// A point in a stream. Copies refer to the same point.
class HOCKET_API Event {
 public:
  /// The point after the work queued on `stream` so far.
  explicit Event(const Stream& stream);

  /// Whether the stream has got there.
  [[nodiscard]] bool is_completed() const;
  /// Blocks the host until it has.
  void synchronize() const;

 private:
  friend class Stream;

  Device device_;
  std::shared_ptr<void> native_;
};

/// The stream that this thread's work on `device` is ordered on: that of the innermost
/// `StreamGuard` for the device, or else its default stream.
HOCKET_API Stream current_stream(Device device = DeviceType::cuda);

/// Makes a stream, and its GPU, current on this thread until the end of the scope.
class HOCKET_API StreamGuard {
 public:
  explicit StreamGuard(const Stream& stream);
  StreamGuard(const StreamGuard&) = delete;
  StreamGuard& operator=(const StreamGuard&) = delete;
  ~StreamGuard();

 private:
  DeviceGuard device_guard_;
};

/// A CPU tensor, not initialised, in page-locked memory, which GPUs copy at full speed.
HOCKET_API Tensor pinned_empty(const detail::Extents& sizes, DType dtype);

/// Whether `tensor` is a strided CPU tensor whose memory is page-locked.
HOCKET_API bool is_pinned(const Tensor& tensor);

}  // namespace hocket::cuda
