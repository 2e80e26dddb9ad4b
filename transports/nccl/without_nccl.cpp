#include "nccl/nccl.hpp"

namespace hocket::detail {

FoundNccl find_nccl() {
  return {nullptr, "this build has none; it needs nvcc on PATH, and nccl.h from pip or NCCL_ROOT"};
}

}  // namespace hocket::detail
