#pragma once

#include <rdma/fabric.h>

#include <memory>

namespace hocket::detail {

/// The library's few functions. All others are inline, and go through the objects that these make.
struct Libfabric {
  static constexpr std::uint32_t api_version = FI_VERSION(1, 15);

  std::uint32_t release;
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
};

/// Loads the site's copy, once. Throws `unsupported` if that fails.
const Libfabric& libfabric();

struct CloseFid {
  void operator()(auto* object) const { fi_close(&object->fid); }
};
template <class Object>
using Fid = std::unique_ptr<Object, CloseFid>;

}  // namespace hocket::detail
