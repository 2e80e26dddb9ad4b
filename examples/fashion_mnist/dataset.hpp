#pragma once

#include <cstdint>
#include <hocket/hocket.hpp>
#include <string>

namespace fashion {

inline constexpr int pixels = 28 * 28;
inline constexpr int classes = 10;
/// A sample is a row of bytes: the pixels, then the label.
inline constexpr int sample_bytes = pixels + 1;

/// The first `count` samples of the set called "train" or "t10k", a row each.
hocket::Tensor read_samples(const std::string& folder, const std::string& set, std::int64_t count);

}  // namespace fashion
