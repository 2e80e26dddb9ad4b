#include "nccl/nccl.hpp"

namespace hocket::detail {

FoundNccl find_nccl() { return {nullptr, "this build has no NCCL support"}; }

}  // namespace hocket::detail
