#include "base/thread.hpp"

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <utility>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

thread_local bool is_helper = false;

}  // namespace

bool on_helper_thread() { return is_helper; }

std::thread start_helper_thread(const char* name, std::function<void()> body) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  try {
    std::thread thread([run = std::move(body)] {
      is_helper = true;
      run();
    });
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    pthread_setname_np(thread.native_handle(), name);
    return thread;
  } catch (const std::system_error& error) {
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    fail(ErrorCode::system, "cannot start a thread: {}", error.what());
  }
}

}  // namespace hocket::detail
