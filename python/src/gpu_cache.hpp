#pragma once

#include "interpreter.hpp"

namespace hocket::python {

/// Lets a framework say how its cache of GPU memory is emptied, for when scratch runs short.
void bind_gpu_cache(nb::module_& module);

}  // namespace hocket::python
