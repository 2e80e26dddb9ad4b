// Views with arbitrary strides, checked against a list of every element's address.

#include <rapidcheck.h>

#include <algorithm>
#include <set>

#include "tensor/access.hpp"
#include "tensor/samples.hpp"

namespace hocket::test {
namespace {

using Arena = std::vector<unsigned char>;
using Addresses = std::vector<unsigned char*>;

/// The seed is fixed unless RC_PARAMS is set, as in RC_PARAMS="seed=7 max_success=100000".
void check_property(const std::function<void()>& property) {
  setenv("RC_PARAMS", "seed=1 max_success=1000", 0);
  EXPECT_TRUE(rc::check([&] { property(); }));
}

std::int64_t pick(std::int64_t least, std::int64_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

DType pick_dtype() {
  constexpr std::array dtypes{DType::int8, DType::float16, DType::int32, DType::float64,
                              DType::complex128};
  return dtypes.at(static_cast<std::size_t>(pick(0, 4)));
}

Sizes pick_sizes() {
  Sizes sizes(static_cast<std::size_t>(pick(0, 4)));
  for (std::int64_t& size : sizes) {
    size = pick(0, 30) == 0 ? 0 : pick(1, 4);
  }
  return sizes;
}

Arena make_arena() {
  static const Arena arena = [] {
    Arena bytes(16384);
    for (std::size_t index = 0; index < bytes.size(); ++index) {
      bytes[index] = static_cast<unsigned char>(index % 251);
    }
    return bytes;
  }();
  return arena;
}

/// At any alignment. Half have random strides; the others are a permuted block with some gaps.
Tensor pick_view(Arena& arena, const Sizes& sizes, DType dtype) {
  Sizes strides(sizes.size());
  Sizes order;
  for (std::int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    order.insert(order.begin() + (pick(0, 1) == 0 ? 0 : pick(0, dim)), dim);
  }
  const bool scattered = pick(0, 1) == 0;
  std::int64_t step = 1;
  for (const std::int64_t dim : order) {
    step += pick(0, 3) / 3;
    strides[dim] = scattered ? pick(0, 20) : step;
    step *= sizes[dim];
  }
  return Tensor::from_blob(&arena[pick(0, 80)], sizes, strides, dtype);
}

Addresses addresses_of(const Tensor& tensor) {
  Addresses addresses;
  for (std::int64_t number = 0; number < tensor.numel(); ++number) {
    std::int64_t offset = 0;
    std::int64_t rest = number;
    for (std::size_t dim = tensor.sizes().size(); dim-- > 0; rest /= tensor.sizes()[dim]) {
      offset += rest % tensor.sizes()[dim] * tensor.strides()[dim];
    }
    addresses.push_back(static_cast<unsigned char*>(tensor.data_ptr()) +
                        offset * tensor.element_size());
  }
  return addresses;
}

Arena bytes_of(const Tensor& tensor) {
  Arena bytes;
  for (const unsigned char* address : addresses_of(tensor)) {
    bytes.insert(bytes.end(), address, address + tensor.element_size());
  }
  return bytes;
}

/// Keeps RapidCheck from compiling a printer for every type compared.
void holds(bool condition, const char* claim) {
  if (!condition) {
    RC_FAIL(claim);
  }
}

TEST(ViewProperties, ContiguityExtentAndSelfOverlapFollowFromTheAddresses) {
  check_property([] {
    Arena arena = make_arena();
    const Tensor view = pick_view(arena, pick_sizes(), pick_dtype());
    const Addresses addresses = addresses_of(view);
    const std::set<unsigned char*> distinct(addresses.begin(), addresses.end());
    const std::size_t extent =
        distinct.empty() ? 0 : *distinct.rbegin() - *distinct.begin() + view.element_size();
    const bool repeats = distinct.size() < addresses.size();
    holds(detail::overlaps_itself(view) == repeats, "overlaps_itself");
    holds(detail::extent_in_bytes(view) == extent, "extent_in_bytes");
    holds(view.is_contiguous() == (!repeats && extent == view.nbytes() &&
                                   std::is_sorted(addresses.begin(), addresses.end())),
          "is_contiguous");
  });
}

TEST(ViewProperties, OverlapIsExactToTheByte) {
  check_property([] {
    Arena arena = make_arena();
    const Tensor a = pick_view(arena, pick_sizes(), pick_dtype());
    const Tensor b = pick_view(arena, pick_sizes(), pick_dtype());
    for (unsigned char* address : addresses_of(a)) {
      std::memset(address, 255, a.element_size());
    }
    const Arena seen = bytes_of(b);
    const bool shared = std::find(seen.begin(), seen.end(), 255) != seen.end();
    holds(detail::overlap(a, b) == shared && detail::overlap(b, a) == shared, "overlap");
  });
}

TEST(ViewProperties, CopyWritesTheOldSourceToTheViewAndNothingElse) {
  check_property([] {
    Arena arena = make_arena();
    const Tensor source = pick_view(arena, pick_sizes(), pick_dtype());
    const Tensor target = pick_view(arena, source.sizes(), source.dtype());
    const Arena values = bytes_of(source);
    holds(bytes_of(source.clone()) == values && equal(source, source.clone()), "clone");
    RC_PRE(!detail::overlaps_itself(target));
    Arena expected = arena;
    const unsigned char* value = values.data();
    for (unsigned char* address : addresses_of(target)) {
      std::memcpy(&expected[address - arena.data()], value, target.element_size());
      value += target.element_size();
    }
    target.copy_(source);
    holds(arena == expected, "copy_");
  });
}

TEST(ViewProperties, ReshapeKeepsTheOrderAndCopiesOnlyWhenNoStridesWouldDo) {
  check_property([] {
    Arena arena = make_arena();
    const Tensor view = pick_view(arena, pick_sizes(), pick_dtype());
    RC_PRE(view.numel() > 0);
    const Addresses addresses = addresses_of(view);
    // The only strides that could work are the distances from the first element along each axis.
    Sizes sizes;
    Sizes strides;
    bool forwards = true;
    for (std::int64_t done = 1; done < view.numel();) {
      const std::int64_t size = std::gcd(view.numel() / done, pick(1, 12));
      sizes.insert(sizes.begin(), size);
      strides.insert(strides.begin(), (addresses[done] - addresses[0]) /
                                          static_cast<std::int64_t>(view.element_size()));
      forwards = forwards && strides[0] >= 0;
      done *= size;
      RC_PRE(sizes.size() < 20U);
    }
    const bool viewable = forwards && addresses_of(Tensor::from_blob(addresses[0], sizes, strides,
                                                                     view.dtype())) == addresses;
    const Tensor reshaped = view.reshape(sizes);
    holds(reshaped.sizes() == sizes && bytes_of(reshaped) == bytes_of(view), "the elements");
    holds((addresses_of(reshaped) == addresses) == viewable, "a view wherever possible");
  });
}

TEST(ViewProperties, NarrowedPiecesJoinAndTransposesUndo) {
  check_property([] {
    Arena arena = make_arena();
    const Tensor view = pick_view(arena, pick_sizes(), pick_dtype());
    RC_PRE(view.dim() > 0);
    const std::int64_t dim = pick(0, view.dim() - 1);
    const std::int64_t size = view.sizes()[dim];
    const std::int64_t cut = pick(0, size);
    const Tensor turned = view.transpose(dim, -1);
    const Tensor joined =
        cat({view.narrow(dim, 0, cut), turned.narrow(-1, cut, size - cut).transpose(-1, dim)}, dim);
    holds(joined.sizes() == view.sizes() && bytes_of(joined) == bytes_of(view), "cat");
  });
}

}  // namespace
}  // namespace hocket::test
