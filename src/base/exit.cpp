#include "base/exit.hpp"

#include <atomic>
#include <cstdlib>
#include <optional>

namespace hocket::detail {

namespace {

std::atomic<int (*)(int)> exit_handler{nullptr};
std::optional<int> exit_status;  // Only the exiting thread uses it.

// A library's destructors run after whatever the program has registered, early or late.
[[gnu::destructor]] void run_exit_handler_last() {
  auto* const handler = exit_handler.load();
  if (handler != nullptr && exit_status) {
    if (const int status = handler(*exit_status & 0xFF); status != (*exit_status & 0xFF)) {
      std::exit(status);  // glibc goes on with what is left, and flushes the streams.
    }
  }
}

}  // namespace

void set_exit_handler(int (*handler)(int status)) {
  exit_handler = handler;
  on_exit([](int status, void* /*unused*/) { exit_status = status; }, nullptr);
}

void run_exit_handler(int status) {
  if (auto* const handler = exit_handler.load()) {
    handler(status & 0xFF);
  }
}

void renew_exit_handler() {
  on_exit([](int status, void* /*unused*/) { run_exit_handler(status); }, nullptr);
}

}  // namespace hocket::detail
