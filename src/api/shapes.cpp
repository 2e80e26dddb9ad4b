#include "api/shapes.hpp"

#include <algorithm>

#include "api/arguments.hpp"

namespace hocket::detail {

[[gnu::noinline]] Dims dims_of_list(const Argument& list) {
  const std::span<const std::int64_t> first = sizes_of(part_of_list(list, 0));
  const std::uint32_t usual = Dims(first).digest;
  std::uint64_t others = 0;
  for (std::size_t part = 1; part < length_of_list(list); ++part) {
    if (const Dims dims(sizes_of(part_of_list(list, part))); dims.digest != usual) {
      others = mix(others + part, dims.digest);
    }
  }
  if (usual == 0 && others == 0) {
    return {};
  }
  Sizes stacked(first.size() + 1, static_cast<std::int64_t>(length_of_list(list)));
  std::ranges::copy(first, stacked.begin() + 1);
  Dims dims(stacked);
  dims.digest = std::max<std::uint32_t>(dims.digest ^ (others >> (64 - Dims::digest_bits)), 1);
  return dims;
}

}  // namespace hocket::detail
