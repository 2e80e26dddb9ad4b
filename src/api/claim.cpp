#include "api/claim.hpp"

#include <pthread.h>

#include <mutex>
#include <unordered_set>

#include "api/bindings.hpp"
#include "base/errors.hpp"

namespace hocket::detail {

namespace {

struct Claims {
  std::mutex mutex;
  std::unordered_set<const void*> outputs;

  static Claims& instance() {
    static auto* const table = [] {
      pthread_atfork([] { instance().mutex.lock(); }, [] { instance().mutex.unlock(); },
                     [] {
                       instance().outputs.clear();
                       instance().mutex.unlock();
                     });
      return new Claims;  // Never destroyed: other threads may run during exit.
    }();
    return *table;
  }
};

}  // namespace

Claim::Claim(const void* output, Verb verb, std::string_view name) : output_(output) {
  Claims& claims = Claims::instance();
  const std::lock_guard lock(claims.mutex);
  if (!claims.outputs.insert(output).second) {
    refuse("{}: `{}` is a resized output that another call or transfer has yet to fill",
           to_string(verb), name);
  }
}

bool is_claimed(const void* output) {
  Claims& claims = Claims::instance();
  const std::lock_guard lock(claims.mutex);
  return claims.outputs.contains(output);
}

Claim::~Claim() {
  Claims& claims = Claims::instance();
  const std::lock_guard lock(claims.mutex);
  claims.outputs.erase(output_);
}

}  // namespace hocket::detail
