#include "gpu_cache.hpp"

#include "cuda/framework_cache.hpp"

namespace hocket::python {

void bind_gpu_cache(nb::module_& module) {
  module.def("set_gpu_cache_releaser", [](nb::handle callable) {
    static nb::handle release;  // Never dropped, since another thread may be calling it.
    release = callable.inc_ref();
    detail::set_gpu_cache_releaser([] {
      const WithGil locked;
      try {
        release();
      } catch (nb::python_error& raised) {
        raised.discard_as_unraisable(release);
      }
    });
  });
}

}  // namespace hocket::python
