#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace hocket::detail {

/// A thread for chores that may wait for the GPU, as freeing its memory does. The engine's threads
/// cannot do them, because the GPU may in turn be waiting for the engine.
class Janitor {
 public:
  explicit Janitor(int device);
  Janitor(const Janitor&) = delete;
  Janitor& operator=(const Janitor&) = delete;
  ~Janitor() { dismiss(); }

  /// Runs `chore`, and destroys it, after the earlier ones. Its errors are dropped.
  void add(std::function<void()> chore);
  [[nodiscard]] bool is_idle() const;
  /// Does not wait for chores: the thread finishes them alone.
  void dismiss();

 private:
  struct Chores;

  std::shared_ptr<Chores> chores_;
  std::thread thread_;
};

}  // namespace hocket::detail
