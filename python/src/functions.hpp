#pragma once

#include <hocket/reduce_function.hpp>

#include "buffers.hpp"

namespace hocket::python {

/// An op that hands `function` two arrays such as `like`. It is good while `buffers` lives.
/// `is_one_part` says that other ranks' may be of other sizes.
ReduceFunction to_function(nb::handle function, nb::handle like, bool is_one_part,
                           Buffers& buffers);

}  // namespace hocket::python
