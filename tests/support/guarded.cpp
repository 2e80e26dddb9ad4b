#include "support/guarded.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace hocket::test {

namespace {

std::string in_hex(const std::byte* element, std::size_t size) {
  std::string text = "0x";
  while (size-- > 0) {
    text += fmt::format("{:02x}", static_cast<unsigned>(element[size]));
  }
  return text;
}

void fill(std::byte* data, std::size_t size) { std::memset(data, static_cast<int>(filler), size); }

bool is_filler(const std::byte* data, std::size_t size) {
  return data[0] == filler && std::memcmp(data, data + 1, size - 1) == 0;
}

}  // namespace

template <class Visit>
void Guarded::for_each_run(const std::vector<Values>& pieces, const Visit& visit) const {
  std::int64_t index = 0;
  for (const Values& piece : pieces) {
    const auto size = static_cast<std::int64_t>(element_size(piece.dtype));
    const std::int64_t period = piece.period();
    for (std::int64_t done = 0; done < piece.count;) {
      const std::int64_t length =
          row_stride_ == 1 && columns_ == 1 ? std::min(period, piece.count - done) : 1;
      const std::int64_t place = index / columns_ * row_stride_ + index % columns_ * column_stride_;
      visit(margin_ + place * size, index, &piece.cycle[done % period * size], length);
      done += length;
      index += length;
    }
  }
}

Guarded::Guarded(const std::vector<Values>& pieces, Spacing spacing, const Place& place) {
  const DType dtype = pieces.front().dtype;
  const std::size_t size = element_size(dtype);
  std::int64_t count = 0;
  for (const Values& piece : pieces) {
    count += piece.count;
  }

  if (spacing == Spacing::unaligned) {
    ++margin_;
  } else if (spacing == Spacing::transposed && count % 2 == 0 && count > 0) {
    columns_ = 2;
    column_stride_ = count / 2;
  } else if (spacing != Spacing::contiguous) {
    columns_ = spacing == Spacing::columns && count % 2 == 0 ? 2 : 1;
    row_stride_ = 3;
  }

  const std::int64_t rows = count / columns_;
  const std::int64_t extent = std::max(count, rows * row_stride_) * static_cast<std::int64_t>(size);
  const Tensor image = Tensor::empty({extent + 2 * margin_}, DType::uint8);
  auto* bytes = image.data_ptr<std::byte>();
  fill(bytes, row_stride_ == 1 ? margin_ : margin_ + extent);
  fill(bytes + margin_ + extent, margin_);
  for_each_run(pieces, [&](auto offset, auto, const std::byte* values, auto length) {
    std::memcpy(bytes + offset, values, length * size);
  });

  storage_ = place(image);
  tensor_ = Tensor::from_blob(storage_.data_ptr<std::byte>() + margin_, {rows, columns_},
                              {row_stride_, column_stride_}, dtype, storage_.device());
}

std::string Guarded::difference(const std::vector<Values>& pieces, int roundings) const {
  const DType dtype = tensor_.dtype();
  const std::size_t size = element_size(dtype);
  const Tensor image = storage_.to(Device());
  auto* bytes = image.data_ptr<std::byte>();
  const bool has_gaps = row_stride_ != 1;

  std::string first;
  std::int64_t wrong = 0;
  for_each_run(pieces, [&](auto offset, auto index, const std::byte* expected, auto length) {
    std::byte* actual = bytes + offset;
    if (std::memcmp(actual, expected, length * size) != 0) {
      for (std::size_t at = 0; at < length * size; at += size) {
        if (!is_close(dtype, actual + at, expected + at, roundings) && wrong++ == 0) {
          first = fmt::format("element {} is {}, not {}", index + at / size,
                              in_hex(actual + at, size), in_hex(expected + at, size));
        }
      }
    }
    if (has_gaps) {
      fill(actual, size);
    }
  });
  if (wrong > 0) {
    return fmt::format("{} ({} of {} are wrong)", first, wrong, tensor_.numel());
  }
  const bool intact = is_filler(bytes, has_gaps ? image.numel() : margin_) &&
                      is_filler(bytes + image.numel() - margin_, margin_);
  return intact ? "" : "memory outside the buffer was written";
}

}  // namespace hocket::test
