#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <thread>

#include "cuda/runtime.hpp"
#include "doubles/fake_memory.hpp"

namespace hocket::test {

/// One operation on a fake stream.
struct FakeWork {
  /// Called on the GPU's thread until it returns true; the stream waits meanwhile. Must not block.
  std::function<bool()> step;
  /// Checked against other streams' when the work finishes.
  std::vector<MemoryUse> uses{};
  /// The host ends this wait, so later work comes after whatever the host has seen complete.
  bool waits_for_host = false;
};

/// The queues of FakeCuda, and the thread that works through them a little late. Each operation
/// carries a vector clock, so a missing wait between streams shows whichever happens to run first.
class FakeStreams {
 public:
  /// The end of an operation.
  struct Point {
    bool reached = false;
    StreamClock clock;
  };
  using Mark = std::shared_ptr<Point>;  ///< Null stands for "no work".

  explicit FakeStreams(FakeMemory& memory);
  FakeStreams(const FakeStreams&) = delete;
  FakeStreams& operator=(const FakeStreams&) = delete;
  ~FakeStreams();

  detail::StreamHandle create(int device);
  void destroy(detail::StreamHandle stream);

  /// `work` starts after `after`. Throws `system` for a stream that does not exist.
  void enqueue(detail::StreamHandle stream, FakeWork work, Mark after = nullptr);
  Mark end_of(detail::StreamHandle stream);

  // What the host sees completed comes before everything that it queues afterwards.
  bool is_reached(const Mark& mark);
  /// Gives up with a violation after a minute.
  void wait(const Mark& mark);
  /// For all streams of `device`, or of every device if it is negative.
  void drain(int device);

  void report(std::string violation);
  std::vector<std::string> take_violations();

 private:
  struct Operation {
    FakeWork work;
    Mark after;
    Mark end;
    std::chrono::steady_clock::time_point due;
  };

  struct Queue {
    detail::StreamHandle handle;
    int number;
    bool destroyed = false;
    std::deque<Operation> operations{};
    Mark end{};
    StreamClock clock{};
  };

  Queue& queue_of(detail::StreamHandle stream);
  bool advance(Queue& queue, std::unique_lock<std::mutex>& lock);
  void run();

  FakeMemory& memory_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Queue> queues_;
  StreamClock host_clock_;
  std::vector<std::string> violations_;
  std::size_t pending_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace hocket::test
