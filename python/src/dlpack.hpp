#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>

// DLPack 1.x's layouts, around nanobind's copy of the part that has never changed.

namespace hocket::python::dl {

using Tensor = nanobind::dlpack::dltensor;

inline constexpr int cpu = 1;
inline constexpr int cuda = 2;
inline constexpr int cuda_host = 3;
inline constexpr int cuda_managed = 13;

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

struct Managed {
  static constexpr const char* capsule = "dltensor";
  static constexpr const char* used_capsule = "used_dltensor";

  Tensor tensor;
  void* context;
  void (*deleter)(Managed* self);
};

struct Versioned {
  static constexpr const char* capsule = "dltensor_versioned";
  static constexpr const char* used_capsule = "used_dltensor_versioned";
  static constexpr std::uint64_t read_only = 1;
  static constexpr std::uint64_t is_copied = 2;

  Version version;
  void* context;
  void (*deleter)(Versioned* self);
  std::uint64_t flags;
  Tensor tensor;
};

/// A type's `__dlpack_c_exchange_api__`. Its functions do not synchronise: the consumer works on
/// the producer's current stream instead.
struct ExchangeApi {
  static constexpr const char* capsule = "dlpack_exchange_api";

  Version version;
  const void* previous;
  const void* allocate;
  int (*from_object)(void* object, Versioned** result);
  const void* to_object;
  const void* view_object;
  int (*current_stream)(int device_type, std::int32_t device_id, void** result);
};

}  // namespace hocket::python::dl
