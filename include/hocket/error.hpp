#pragma once

#include <iosfwd>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "hocket/export.hpp"

namespace hocket {

enum class ErrorCode {
  invalid_argument,  ///< Refused before any traffic; the communicator stays usable.
  unsupported,       ///< Valid, but not on this channel, device or build. Refused likewise.
  mismatch,          ///< Ranks made calls that do not fit together.
  peer_failed,       ///< A rank died, or left while it was still needed.
  timeout,           ///< A rank did not arrive in time.
  aborted,           ///< A rank called `abort()`.
  rendezvous,        ///< The ranks could not meet in `init()`.
  system,            ///< The operating system or a vendor library refused.
};

/// The enumerator's name, such as "peer_failed".
HOCKET_API std::string_view to_string(ErrorCode code) noexcept;
HOCKET_API std::ostream& operator<<(std::ostream& out, ErrorCode code);

/// The one exception type. `what()` starts with "hocket: " and may span several lines.
class HOCKET_API Error : public std::runtime_error {
 public:
  /// `message` becomes `what()` unchanged.
  Error(ErrorCode code, const std::string& message, std::vector<int> ranks = {});

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

  /// The ranks at fault, ascending, in the numbering of the communicator that failed.
  [[nodiscard]] const std::vector<int>& ranks() const noexcept { return *ranks_; }

 private:
  ErrorCode code_;
  std::shared_ptr<const std::vector<int>> ranks_;  // Shared so that copying cannot throw.
};

}  // namespace hocket
