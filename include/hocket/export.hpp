#pragma once

/// Marks what the shared library exports. Everything in `hocket::detail` is private, exported or
/// not, and may change in any release.
#define HOCKET_API __attribute__((visibility("default")))
