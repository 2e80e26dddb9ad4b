#include "gpu/nccl/nccl.hpp"

namespace hocket::detail {

std::string why_no_nccl() {
  return "this build has none; it needs nvcc on PATH, and nccl.h from pip or NCCL_ROOT";
}
CliqueId make_clique_id() { return {}; }
std::unique_ptr<Clique> join_clique(const CliqueId&, int, int, const cuda::Stream&) { return {}; }

}  // namespace hocket::detail
