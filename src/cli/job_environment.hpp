#pragma once

#include "base/descriptor.hpp"

namespace hocket::cli {

/// Puts what all ranks of a job share into this process's environment, for them to inherit.
/// MASTER_PORT stays reserved for rank 0 while the result lives.
[[nodiscard]] detail::Descriptor export_job_variables(int ranks, int restarts_so_far,
                                                      int most_restarts);

/// Adds what differs from rank to rank.
void export_rank_variables(int rank);

}  // namespace hocket::cli
