#include "base/futex_event.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace hocket::detail {

void FutexEvent::sleep(Ticket ticket, Duration limit) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(limit);
  const timespec relative{seconds.count(), (limit - seconds).count()};
  syscall(SYS_futex, &word_, FUTEX_WAIT, ticket, &relative, nullptr, 0);
}

void FutexEvent::wake_sleepers() {
  std::uint32_t word = word_.load();
  if ((word & armed) != 0 && word_.compare_exchange_strong(word, word + 1)) {
    syscall(SYS_futex, &word_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }
}

}  // namespace hocket::detail
