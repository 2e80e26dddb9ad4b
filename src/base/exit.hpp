#pragma once

namespace hocket::detail {

/// Runs `handler` when the process exits. There is one, and it must bear being run again.
void set_exit_handler(void (*handler)());

/// Puts the handler ahead of those that were registered since. For after starting a library that
/// the handler needs, as that shuts down in a handler of its own and the latest runs first.
void renew_exit_handler();

}  // namespace hocket::detail
