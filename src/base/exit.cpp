#include "base/exit.hpp"

#include <atomic>
#include <cstdlib>

namespace hocket::detail {

namespace {

std::atomic<void (*)()> exit_handler{nullptr};

}  // namespace

void set_exit_handler(void (*handler)()) {
  exit_handler = handler;
  renew_exit_handler();
}

void renew_exit_handler() {
  if (auto* const handler = exit_handler.load()) {
    std::atexit(handler);
  }
}

}  // namespace hocket::detail
