#include "tensor/dims.hpp"

#include <fmt/format.h>

namespace hocket::detail {

std::string describe(const Dims& dims) {
  std::string sizes;
  for (std::size_t dim = 0; dim < std::min<std::size_t>(dims.count, dims.first.size()); ++dim) {
    sizes += fmt::format("{}{}", dim > 0 ? ", " : "", dims.first[dim]);
  }
  return dims.digest == 0 ? ""
                          : fmt::format(" in shape [{}{}]", sizes,
                                        dims.count > dims.first.size() ? ", ..." : "");
}

}  // namespace hocket::detail
