#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "hocket/buffer.hpp"
#include "hocket/communicator.hpp"
#include "hocket/export.hpp"
#include "hocket/options.hpp"

namespace hocket {

namespace detail {
struct ElasticAccess;
}

/// A job that goes on when ranks are lost, and takes new ones in.
///
///     Elastic job(options, step, weights);
///     while (step < last) {
///       job.step([&](Communicator& world) { train(world, weights); ++step; });
///     }
///
/// The state is the same on every rank and changes only inside steps, which also hold all calls on
/// the job's ranks. It must outlive this object. Each part is a Tensor, or numbers, enums and
/// trivially copyable structs, alone or in a contiguous container. Vectors and strings may change
/// size.
class HOCKET_API Elastic {
 public:
  /// Meets as `init()` does. Every rank then has rank 0's state, and a newcomer the job's.
  template <class... State>
  explicit Elastic(const Options& options, State&... state)
      : Elastic(options, {part_of(state)...}) {}
  Elastic(const Elastic&) = delete;
  Elastic& operator=(const Elastic&) = delete;
  /// Does what `close()` does unless an exception is on its way, and prints what that throws.
  ~Elastic();

  /// Runs `body`, keeps a copy of the state and takes newcomers in. If a rank was lost, it returns
  /// with the newest whole copy as the state instead. Throws any other error, and if it cannot
  /// heal.
  void step(const std::function<void(Communicator&)>& body);
  /// Copies only after so many steps, which a loss may then undo. The same on every rank.
  void keep_every(int steps);
  /// Any `step` may put another group in its place.
  [[nodiscard]] Communicator& world();
  /// Waits until all have finished, since they may yet need this rank's state. May be repeated.
  void close();

 private:
  friend struct detail::ElasticAccess;
  class Run;

  template <class Part>
  static Buffer part_of(Part& part) {
    if constexpr (detail::ResizablePart<Part> && !std::is_same_v<Part, Tensor>) {
      return resized(part);
    } else {
      return part;
    }
  }

  Elastic(const Options& options, std::initializer_list<Buffer> state);
  Elastic(Communicator world, std::vector<Buffer> state);

  std::unique_ptr<Run> run_;
};

}  // namespace hocket
