#include "cuda/runtime.hpp"

namespace hocket::detail {

SystemRuntime start_system_runtime() {
  return {nullptr,
          "this build of hocket has none; build it with nvcc on PATH and -DHOCKET_WITH_CUDA=ON"};
}

}  // namespace hocket::detail
