#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <functional>
#include <numeric>
#include <vector>

#include "hocket/error.hpp"
#include "hocket/tensor.hpp"

namespace hocket::test {

using Ints = std::vector<std::int32_t>;

template <class T>
Tensor tensor_of(std::vector<T> elements, const Sizes& sizes = {-1}) {
  return Tensor::from_blob(elements.data(), {std::ssize(elements)}, detail::dtype_of<T>())
      .clone()
      .view(sizes);
}

/// int32 elements 0, 1, 2...
inline Tensor counting(const Sizes& sizes) {
  Tensor tensor = Tensor::empty(sizes, DType::int32);
  auto* first = tensor.data_ptr<std::int32_t>();
  std::iota(first, first + tensor.numel(), 0);
  return tensor;
}

/// In row-major order, from any device.
template <class T = std::int32_t>
std::vector<T> elements_of(const Tensor& tensor) {
  const Tensor packed = tensor.to(DeviceType::cpu).contiguous();
  return {packed.data_ptr<T>(), packed.data_ptr<T>() + packed.numel()};
}

inline testing::AssertionResult throws_with(ErrorCode code, std::string_view words,
                                            const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    const bool fits = error.code() == code &&
                      std::string_view(error.what()).find(words) != std::string_view::npos;
    return testing::AssertionResult(fits) << error.code() << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace hocket::test

#define EXPECT_FAILS(code, expression, words) \
  EXPECT_TRUE(                                \
      ::hocket::test::throws_with(::hocket::ErrorCode::code, words, [&] { (void)(expression); }))
#define EXPECT_REFUSED(expression, words) EXPECT_FAILS(invalid_argument, expression, words)
