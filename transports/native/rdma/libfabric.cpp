#include "native/rdma/libfabric.hpp"

#include <dlfcn.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "base/errors.hpp"
#include "base/exit.hpp"

namespace hocket::detail {

namespace {

/// Some providers' libraries take over SIGINT, SIGSEGV and others as they are loaded.
class KeptSignalHandlers {
 public:
  KeptSignalHandlers() {
    for (int number = 1; number < std::ssize(kept_); ++number) {
      sigaction(number, nullptr, &kept_[number]);
    }
  }
  KeptSignalHandlers(const KeptSignalHandlers&) = delete;
  ~KeptSignalHandlers() {
    for (int number = 1; number < std::ssize(kept_); ++number) {
      struct sigaction present{};
      sigaction(number, nullptr, &present);
      if (present.sa_handler != kept_[number].sa_handler) {
        sigaction(number, &kept_[number], nullptr);
      }
    }
  }

 private:
  std::array<struct sigaction, 32> kept_{};
};

/// libfabric takes these only from the environment. What the site has set there stands.
void set_defaults() {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  setenv("FI_MR_CACHE_MONITOR", "disabled", 0);  // The cache of registrations rewrites munmap.
  setenv("FI_CXI_PROV_KEY_CACHE", "0", 0);       // A cached key outlasts its registration.
  setenv("FI_OFI_RXM_USE_SRX", "1", 0);          // Or verbs pins 2 MiB for each peer.
  setenv("FI_OFI_RXM_MSG_RX_SIZE", "512", 0);    // That shared queue would pin 68 MiB.
  // The completion queue gets 1,024 times this, and Soft-RoCE's holds under 32,768.
  setenv("FI_OFI_RXM_MSG_TX_SIZE", "24", 0);
  // NOLINTEND(concurrency-mt-unsafe)
}

Libfabric load_libfabric() {
  const KeptSignalHandlers kept;
  if (dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD) != nullptr) {
    renew_exit_handler();  // If it was loaded before this library, its destructor runs first too.
  }
  // Never unloaded, since providers leave threads and exit handlers behind.
  void* library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
    const char* reason = dlerror();
    fail(ErrorCode::unsupported, "{}; install libfabric, or put its folder in LD_LIBRARY_PATH",
         reason);
  }
  // The versions fix the layout of the structs, whatever release the site has.
  const auto find = [&]<class Function>(Function& function, const char* name, const char* version) {
    function = reinterpret_cast<Function>(dlvsym(library, name, version));
    if (function == nullptr) {
      fail(ErrorCode::unsupported, "libfabric.so.1 has no {} of {}; expected 1.15 or later", name,
           version);
    }
  };
  decltype(&fi_version) version = nullptr;
  find(version, "fi_version", "FABRIC_1.0");
  Libfabric api{.release = version()};
  if (api.release < Libfabric::api_version) {
    fail(ErrorCode::unsupported, "libfabric.so.1 is version {}.{}; expected 1.15 or later",
         FI_MAJOR(api.release), FI_MINOR(api.release));
  }
  find(api.getinfo, "fi_getinfo", "FABRIC_1.3");
  find(api.dupinfo, "fi_dupinfo", "FABRIC_1.3");
  find(api.freeinfo, "fi_freeinfo", "FABRIC_1.3");
  find(api.fabric, "fi_fabric", "FABRIC_1.1");
  find(api.strerror, "fi_strerror", "FABRIC_1.0");

  set_defaults();
  fi_info* providers = nullptr;  // Asking for them loads those that are libraries of their own.
  if (api.getinfo(Libfabric::api_version, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr,
                  &providers) == 0) {
    api.freeinfo(providers);
  }
  return api;
}

}  // namespace

const Libfabric& libfabric() {
  static const Libfabric loaded = load_libfabric();
  return loaded;
}

}  // namespace hocket::detail
