#pragma once

#include "support/job.hpp"

namespace hocket::test {

/// On the provider that FI_PROVIDER names, or else on `tcp`.
class Rdma : public OnChannel {};

}  // namespace hocket::test
