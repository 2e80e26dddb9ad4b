// An address in a view is a sum of strides, each taken a bounded number of times. So both questions
// come down to one: can such a sum hit a given number? Trying the largest stride first leaves one
// or two candidates per dimension for any view made by slicing, whatever its size.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <span>
#include <vector>

#include "tensor/access.hpp"
#include "tensor/footprint.hpp"

namespace hocket::detail {

namespace {

/// `stride`, taken from 0 to `most` times.
struct Term {
  std::uint64_t stride;
  std::uint64_t most;
};

/// The steps up from the lowest byte.
void append_terms(const Footprint& items, std::vector<Term>& terms) {
  for (const auto [size, stride] : items.axes) {
    terms.push_back(
        {static_cast<std::uint64_t>(std::abs(stride)), static_cast<std::uint64_t>(size - 1)});
  }
  if (items.item_bytes > 1) {
    terms.push_back({1, items.item_bytes - 1});
  }
}

void sort_by_falling_stride(std::vector<Term>& terms) {
  std::sort(terms.begin(), terms.end(), [](Term a, Term b) { return a.stride > b.stride; });
}

std::uint64_t largest_sum(std::span<const Term> terms) {
  std::uint64_t sum = 0;
  for (const Term term : terms) {
    sum += term.stride * term.most;
  }
  return sum;
}

bool search_sum(std::span<const Term> terms, std::uint64_t target) {
  if (terms.empty()) {
    return target == 0;
  }
  const auto [stride, most] = terms.front();
  const std::uint64_t rest = largest_sum(terms.subspan(1));
  const std::uint64_t fewest = target > rest ? (target - rest - 1) / stride + 1 : 0;
  for (std::uint64_t times = fewest; times <= std::min(most, target / stride); ++times) {
    if (search_sum(terms.subspan(1), target - times * stride)) {
      return true;
    }
  }
  return false;
}

bool can_sum_to(std::vector<Term> terms, std::uint64_t target) {
  // A term whose steps the next smaller one can fill in merges with it, which prunes the search.
  sort_by_falling_stride(terms);
  std::vector<Term> merged;
  for (Term term : terms) {
    if (term.stride == 0) {
      break;
    }
    while (!merged.empty() && merged.back().stride % term.stride == 0 &&
           merged.back().stride / term.stride <= term.most + 1) {
      term.most += merged.back().stride / term.stride * merged.back().most;
      merged.pop_back();
    }
    merged.push_back(term);
  }
  return search_sum(merged, target);
}

}  // namespace

bool overlaps_itself(const Footprint& items) {
  std::vector<Term> terms;
  append_terms(items, terms);
  sort_by_falling_stride(terms);
  // Two colliding bytes first differ in some dimension. There one is ahead by at least a stride,
  // and the later dimensions, each moving either way, must make up for it.
  for (auto first = terms.begin(); first != terms.end(); ++first) {
    const std::uint64_t rest = largest_sum({first + 1, terms.end()});
    if (rest < first->stride) {
      continue;
    }
    std::vector<Term> moves{{first->stride, first->most - 1}};
    for (auto later = first + 1; later != terms.end(); ++later) {
      moves.push_back({later->stride, 2 * later->most});
    }
    if (can_sum_to(std::move(moves), rest - first->stride)) {
      return true;
    }
  }
  return false;
}

bool overlap(const Footprint& a, const Footprint& b) {
  if (a.item_bytes == 0 || b.item_bytes == 0 || a.device != b.device ||
      !std::less()(a.begin(), b.end()) || !std::less()(b.begin(), a.end())) {
    return false;
  }
  // Walk forwards from the first byte of `a` and backwards from the last of `b`: can the two meet?
  std::vector<Term> terms;
  append_terms(a, terms);
  append_terms(b, terms);
  return can_sum_to(std::move(terms), b.end() - 1 - a.begin());
}

bool overlaps_itself(const Tensor& tensor) {
  return !tensor.is_contiguous() && overlaps_itself(Footprint::of(tensor));
}

bool overlap(const Tensor& a, const Tensor& b) {
  return overlap(Footprint::of(a), Footprint::of(b));
}

}  // namespace hocket::detail
