#pragma once

#include <dlpack/dlpack.h>

// The names of the capsules that DLPack's structs travel in. A consumer renames the one it takes.

namespace hocket::python {

template <class Managed>
struct Capsule;

template <>
struct Capsule<DLManagedTensor> {
  static constexpr const char* name = "dltensor";
  static constexpr const char* used_name = "used_dltensor";
};

template <>
struct Capsule<DLManagedTensorVersioned> {
  static constexpr const char* name = "dltensor_versioned";
  static constexpr const char* used_name = "used_dltensor_versioned";
};

template <>
struct Capsule<DLPackExchangeAPI> {
  static constexpr const char* name = "dlpack_exchange_api";
};

}  // namespace hocket::python
