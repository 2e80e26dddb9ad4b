#pragma once

#include <memory>

namespace hocket::test {

class FakeCuda;
class FakeNccl;

/// While it lives, a rank's process has a current GPU. It is a double of its own, with NCCL's
/// beside it, if HOCKET_TEST_DOUBLES is 1. Otherwise the machine's are dealt out, and it throws
/// without one.
class RankGpu {
 public:
  RankGpu(int rank, int size);
  RankGpu(const RankGpu&) = delete;
  RankGpu& operator=(const RankGpu&) = delete;
  ~RankGpu();

  static bool is_doubled();
  // Of the one that lives, which must be doubled.
  static FakeCuda& cuda();
  static FakeNccl& nccl();

 private:
  std::unique_ptr<FakeCuda> cuda_;
  std::shared_ptr<FakeNccl> nccl_;  ///< Null in a build without NCCL.
};

}  // namespace hocket::test
