#pragma once

#include <cstdint>

#include "hocket/hocket.hpp"

namespace hocket::test {

/// Makes the call that `seed` stands for, as every rank must, and checks its result.
void make_random_call(Communicator& group, std::uint64_t seed);

}  // namespace hocket::test
