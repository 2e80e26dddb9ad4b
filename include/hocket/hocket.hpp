#pragma once

#include "hocket/buffer.hpp"
#include "hocket/communicator.hpp"
#include "hocket/cuda.hpp"
#include "hocket/device.hpp"
#include "hocket/dlpack.hpp"
#include "hocket/dtype.hpp"
#include "hocket/elastic.hpp"
#include "hocket/error.hpp"
#include "hocket/export.hpp"
#include "hocket/options.hpp"
#include "hocket/reduce_function.hpp"
#include "hocket/reduce_op.hpp"
#include "hocket/request.hpp"
#include "hocket/status.hpp"
#include "hocket/tensor.hpp"

namespace hocket {

/// Meets the other ranks of the job and returns their communicator. Finds the launcher by itself;
/// with none, the world has one rank. Throws `invalid_argument` for a malformed setting, and
/// `rendezvous`, `peer_failed` or `timeout` if the ranks cannot meet. With an invitation as its
/// init method, it returns when that job's `grow()` takes this process in.
[[nodiscard]] HOCKET_API Communicator init(const Options& options = {});

}  // namespace hocket
