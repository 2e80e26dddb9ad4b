#pragma once

namespace hocket::cli {

/// Joins the job as one rank, and has rank 0 print the launcher, the hosts and how well they reach
/// each other. A rank that cannot get through prints what to fix. Returns the exit status.
int run_doctor();

}  // namespace hocket::cli
