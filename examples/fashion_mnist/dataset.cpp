#include "dataset.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>

namespace fashion {

namespace {

/// Reads the first items of an IDX file of bytes into `rows`.
void read_idx(const std::string& path, std::uint8_t dimensions, const hocket::Tensor& rows) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) {
    throw std::runtime_error("cannot open " + path +
                             ": install dataset-fashion-mnist, or name its folder with --data");
  }
  std::array<std::uint8_t, 4> magic{};
  const hocket::Tensor items = hocket::Tensor::empty(rows.sizes(), hocket::DType::uint8);
  if (gzfread(magic.data(), magic.size(), 1, file.get()) != 1 ||
      magic != std::array<std::uint8_t, 4>{0, 0, 8, dimensions} ||
      gzseek(file.get(), 4L * dimensions, SEEK_CUR) < 0 ||
      gzfread(items.data_ptr(), items.nbytes(), 1, file.get()) != 1) {
    throw std::runtime_error(path + " is cut short, or is not a Fashion-MNIST file");
  }
  const auto* first = items.data_ptr<std::uint8_t>();
  if (dimensions == 1 && *std::max_element(first, first + items.numel()) >= classes) {
    throw std::runtime_error(path + " has labels above 9");
  }
  rows.copy_(items);
}

}  // namespace

hocket::Tensor read_samples(const std::string& folder, const std::string& set, std::int64_t count) {
  auto samples = hocket::Tensor::empty({count, sample_bytes}, hocket::DType::uint8);
  read_idx(folder + "/" + set + "-images-idx3-ubyte.gz", 3, samples.narrow(1, 0, pixels));
  read_idx(folder + "/" + set + "-labels-idx1-ubyte.gz", 1, samples.narrow(1, pixels, 1));
  return samples;
}

}  // namespace fashion
