// An address in a view is a sum of strides, each taken a bounded number of times. So both questions
// come down to one: can such a sum hit a given number? Trying the largest stride first leaves one
// or two candidates per dimension for any view made by slicing, whatever its size.

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "tensor/access.hpp"

namespace hocket::detail {

namespace {

/// `stride`, taken from 0 to `most` times.
struct Term {
  std::uint64_t stride;
  std::uint64_t most;
};

void append_terms(const Tensor& tensor, std::uint64_t unit, std::vector<Term>& terms) {
  for (std::size_t dim = 0; dim < tensor.strides().size(); ++dim) {
    if (tensor.sizes()[dim] > 1) {
      terms.push_back({static_cast<std::uint64_t>(tensor.strides()[dim]) * unit,
                       static_cast<std::uint64_t>(tensor.sizes()[dim] - 1)});
    }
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

bool overlaps_itself(const Tensor& tensor) {
  if (tensor.is_contiguous()) {
    return false;
  }
  std::vector<Term> terms;
  append_terms(tensor, 1, terms);
  sort_by_falling_stride(terms);
  // Two colliding elements first differ in some dimension. There one is ahead by at least a stride,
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

bool overlap(const Tensor& a, const Tensor& b) {
  if (a.numel() == 0 || b.numel() == 0 || a.device() != b.device()) {
    return false;
  }
  const auto a_begin = reinterpret_cast<std::uintptr_t>(a.data_ptr());
  const auto b_begin = reinterpret_cast<std::uintptr_t>(b.data_ptr());
  const std::uintptr_t b_end = b_begin + extent_in_bytes(b);
  if (b_end <= a_begin || a_begin + extent_in_bytes(a) <= b_begin) {
    return false;
  }
  if (a.is_contiguous() && b.is_contiguous()) {
    return true;
  }
  // Walk forwards from the first byte of `a` and backwards from the last of `b`: can the two meet?
  std::vector<Term> terms{{1, a.element_size() + b.element_size() - 2}};
  append_terms(a, a.element_size(), terms);
  append_terms(b, b.element_size(), terms);
  return can_sum_to(std::move(terms), b_end - 1 - a_begin);
}

}  // namespace hocket::detail
