#include "gpu/nccl/api.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <atomic>

namespace hocket::detail {

namespace {

/// Older ones keep an unfinished call in the state of the thread that made it. We finish calls on
/// other threads, and have several under way.
constexpr int oldest_nccl = NCCL_VERSION(2, 27, 0);

std::atomic<const LoadedNccl*> nccl_replacement{nullptr};

LoadedNccl load_from_system() {
  // Never unloaded: its threads may outlive any use of ours.
  void* library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
    return {nullptr, fmt::format("{} (put its folder in LD_LIBRARY_PATH)", dlerror())};
  }
  const char* absent = nullptr;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    absent = function == nullptr ? name : absent;
  };
  static NcclApi api;
  find(api.get_version, "ncclGetVersion");
  find(api.get_error_string, "ncclGetErrorString");
  find(api.get_last_error, "ncclGetLastError");
  find(api.get_unique_id, "ncclGetUniqueId");
  find(api.comm_init_rank_config, "ncclCommInitRankConfig");
  find(api.comm_get_async_error, "ncclCommGetAsyncError");
  find(api.comm_finalize, "ncclCommFinalize");
  find(api.comm_destroy, "ncclCommDestroy");
  find(api.comm_abort, "ncclCommAbort");
  find(api.group_start, "ncclGroupStart");
  find(api.group_end, "ncclGroupEnd");
  find(api.all_reduce, "ncclAllReduce");
  find(api.reduce, "ncclReduce");
  find(api.reduce_scatter, "ncclReduceScatter");
  find(api.broadcast, "ncclBroadcast");
  find(api.all_gather, "ncclAllGather");
  find(api.send, "ncclSend");
  find(api.recv, "ncclRecv");
  if (absent != nullptr) {
    return {nullptr, fmt::format("libnccl.so.2 has no {}; expected NCCL 2.27 or later", absent)};
  }
  if (int version = 0; api.get_version(&version) != ncclSuccess || version < oldest_nccl) {
    return {nullptr, fmt::format("libnccl.so.2 is version {}.{}; expected 2.27 or later",
                                 version / 10000, version / 100 % 100)};
  }
  return {&api, {}};
}

}  // namespace

LoadedNccl load_nccl() {
  if (const LoadedNccl* replacement = nccl_replacement) {
    return *replacement;
  }
  static const LoadedNccl loaded = load_from_system();
  return loaded;
}

void replace_nccl(const LoadedNccl* replacement) noexcept { nccl_replacement = replacement; }

}  // namespace hocket::detail
