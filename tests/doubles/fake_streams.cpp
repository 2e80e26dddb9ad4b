#include "doubles/fake_streams.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "base/thread.hpp"

namespace hocket::test {

namespace {

// Long enough that a host which does not wait reads stale bytes.
constexpr std::chrono::microseconds launch_delay{200};

void merge_clocks(StreamClock& into, const StreamClock& other) {
  for (const auto& [stream, count] : other) {
    into[stream] = std::max(into[stream], count);
  }
}

}  // namespace

FakeStreams::FakeStreams(FakeMemory& memory)
    : memory_(memory), thread_(detail::start_helper_thread("fake-gpu", [this] { run(); })) {}

FakeStreams::~FakeStreams() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

FakeStreams::Queue& FakeStreams::queue_of(detail::StreamHandle stream) {
  for (Queue& queue : queues_) {
    if (queue.handle == stream && !queue.destroyed) {
      return queue;
    }
  }
  if (stream.native != nullptr) {
    detail::fail(ErrorCode::system, "cuda:{} has no such stream", stream.device);
  }
  return queues_.emplace_front(Queue{stream, static_cast<int>(queues_.size())});
}

detail::StreamHandle FakeStreams::create(int device) {
  const std::scoped_lock lock(mutex_);
  Queue& queue = queues_.emplace_front(Queue{{}, static_cast<int>(queues_.size())});
  queue.handle = {device, &queue};
  return queue.handle;
}

void FakeStreams::destroy(detail::StreamHandle stream) {
  const std::scoped_lock lock(mutex_);
  queue_of(stream).destroyed = true;
}

void FakeStreams::enqueue(detail::StreamHandle stream, FakeWork work, Mark after) {
  const std::scoped_lock lock(mutex_);
  Queue& queue = queue_of(stream);
  queue.end = std::make_shared<Point>(Point{false, host_clock_});
  queue.operations.push_back({std::move(work), std::move(after), queue.end,
                              std::chrono::steady_clock::now() + launch_delay});
  ++pending_;
  changed_.notify_all();
}

FakeStreams::Mark FakeStreams::end_of(detail::StreamHandle stream) {
  const std::scoped_lock lock(mutex_);
  return queue_of(stream).end;
}

bool FakeStreams::is_reached(const Mark& mark) {
  const std::scoped_lock lock(mutex_);
  if (mark && mark->reached) {
    merge_clocks(host_clock_, mark->clock);
  }
  return !mark || mark->reached;
}

void FakeStreams::wait(const Mark& mark) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, std::chrono::minutes(1), [&] { return !mark || mark->reached; })) {
    violations_.emplace_back("the host waited for a stream that never finished");
  } else if (mark) {
    merge_clocks(host_clock_, mark->clock);
  }
}

void FakeStreams::drain(int device) {
  std::vector<Mark> ends;
  {
    const std::scoped_lock lock(mutex_);
    for (const Queue& queue : queues_) {
      if (device < 0 || queue.handle.device == device) {
        ends.push_back(queue.end);
      }
    }
  }
  for (const Mark& end : ends) {
    wait(end);
  }
}

void FakeStreams::report(std::string violation) {
  const std::scoped_lock lock(mutex_);
  violations_.push_back(std::move(violation));
}

std::vector<std::string> FakeStreams::take_violations() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(violations_, {});
}

bool FakeStreams::advance(Queue& queue, std::unique_lock<std::mutex>& lock) {
  if (queue.operations.empty()) {
    return false;
  }
  Operation& next = queue.operations.front();
  if (std::chrono::steady_clock::now() < next.due || (next.after && !next.after->reached)) {
    return false;
  }
  lock.unlock();
  bool finished = true;
  try {
    finished = next.work.step();
  } catch (const Error& error) {
    report(error.what());
  }
  lock.lock();
  if (!finished) {
    return false;
  }

  merge_clocks(queue.clock, next.end->clock);
  if (next.after) {
    merge_clocks(queue.clock, next.after->clock);
  }
  if (next.work.waits_for_host) {
    merge_clocks(queue.clock, host_clock_);
  }
  ++queue.clock[queue.number];
  for (const MemoryUse use : next.work.uses) {
    if (memory_.races(use, queue.number, queue.clock)) {
      violations_.push_back(fmt::format("a {} of {} bytes on cuda:{} races with another stream",
                                        use.writes ? "write" : "read", use.bytes,
                                        queue.handle.device));
    }
  }
  *next.end = {true, queue.clock};
  queue.operations.pop_front();
  --pending_;
  changed_.notify_all();
  return true;
}

void FakeStreams::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    bool progressed = false;
    for (Queue& queue : queues_) {
      progressed = advance(queue, lock) || progressed;
    }
    if (pending_ == 0) {
      changed_.wait(lock, [this] { return stopping_ || pending_ != 0; });
    } else if (!progressed) {
      changed_.wait_for(lock, launch_delay / 2);
    }
  }
}

}  // namespace hocket::test
