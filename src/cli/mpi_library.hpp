#pragma once

#include <string>
#include <vector>

namespace hocket::cli {

/// Makes the programs that this process starts load hocket's libmpi in place of any other.
void export_mpi_library();

/// Becomes `command`, with that library. Returns a shell's status if it cannot.
int run_with_mpi(std::vector<std::string> command);

}  // namespace hocket::cli
