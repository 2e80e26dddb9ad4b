#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "doubles/fake_cuda.hpp"
#include "gpu/nccl/api.hpp"

namespace hocket::test {

/// Stands in for NCCL while it lives, and moves real bytes between processes on FakeCuda's streams.
///
/// It is as awkward as NCCL may be. Calls return "in progress", and reach the stream only once they
/// have been polled, and the first of each kind only once the peers have made theirs. Errors come
/// late and stay. A send waits for its receive, so an exchange that is not grouped deadlocks.
/// Counts are not compared, and a death is not noticed. An abort completes the events over
/// incomplete data, the peers' too. Misuse is a violation of FakeCuda, which fails the test.
class FakeNccl {
 public:
  explicit FakeNccl(FakeCuda& fake_cuda);
  FakeNccl(const FakeNccl&) = delete;
  FakeNccl& operator=(const FakeNccl&) = delete;
  ~FakeNccl();

  /// Makes it look as if the library were not installed.
  void hide() { loaded_ = {nullptr, "the test has hidden it"}; }
  /// An id for `ncclCommInitRankConfig`, good for as long as this lives.
  ncclUniqueId make_id();

  FakeCuda& cuda;
  /// Becomes the asynchronous error of the next group, which then never runs.
  std::atomic<ncclResult_t> next_error{ncclSuccess};
  /// As on a GPU with room for one: each kernel waits for those launched earlier, on any stream.
  std::atomic<bool> runs_kernels_in_turn{false};
  /// The peers' kernels see an abort here before anybody else does, this rank's kernels included.
  std::atomic<bool> is_about_to_abort{false};
  /// No kernel moves before an abort here, of which the peers' kernels then see nothing.
  std::atomic<bool> holds_kernels{false};
  /// An abort ends the kernels, but does not return while this is set.
  std::atomic<bool> holds_aborts{false};
  // What has happened so far.
  std::atomic<int> communicators{0};
  std::atomic<int> kernels{0};
  std::atomic<int> ended_kernels{0};
  std::atomic<int> aborts{0};
  std::atomic<int> clean_closes{0};
  std::atomic<int> open_groups{0};

 private:
  detail::LoadedNccl loaded_;
  std::mutex mutex_;
  std::vector<detail::Descriptor> fabrics_;
};

}  // namespace hocket::test
