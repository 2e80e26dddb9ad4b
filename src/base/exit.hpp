#pragma once

namespace hocket::detail {

/// Runs `handler` when the process exits, after the program's own handlers and destructors. It gets
/// the exit status and returns the one to use. There is one, and it must bear being run again.
void set_exit_handler(int (*handler)(int status));

/// Runs it now, for a caller that is itself an exit handler.
void run_exit_handler(int status);

/// Also runs the handler ahead of those that have been registered so far. For after starting a
/// library that it needs, as that shuts down in a handler of its own and the latest runs first.
void renew_exit_handler();

}  // namespace hocket::detail
