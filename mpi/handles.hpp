#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "errors.hpp"

namespace hocket::mpi {

/// What the program's threads may share is guarded by this, and no callback runs under it.
inline constinit std::mutex state_mutex;

struct Kind {
  const char* name;
  int null;
  int error_class;
  const char* hint = "";
};

/// The objects of one kind, by handle. Finding one takes no lock, and nothing is destroyed at exit.
/// A handle that the program has freed stays good while an operation holds the object.
template <class T>
class Table {
 public:
  static T* find(int handle) {
    const Page* page = pages_[index_of(handle) / page_size].load(std::memory_order_acquire);
    T* object = page != nullptr ? (*page)[index_of(handle) % page_size].load() : nullptr;
    return object != nullptr && object->handle == handle ? object : nullptr;
  }
  static T& at(int handle) {
    T* object = find(handle);
    if (object == nullptr) [[unlikely]] {
      require(handle != T::kind.null, T::kind.error_class, "the {} is null", T::kind.name);
      fail(T::kind.error_class, "{:#x} is no {}, or one that was freed{}",
           static_cast<unsigned>(handle), T::kind.name, T::kind.hint);
    }
    return *object;
  }
  static std::shared_ptr<T> hold(int handle) {
    T* object = find(handle);
    return object != nullptr ? object->weak_from_this().lock() : nullptr;
  }
  static std::vector<std::shared_ptr<T>> all() {
    std::vector<std::shared_ptr<T>> objects;
    const std::lock_guard lock(mutex_);
    for (unsigned index = 0; index < unused_; ++index) {
      T* object = slot(index);
      objects.push_back(object != nullptr ? object->weak_from_this().lock() : nullptr);
    }
    std::erase(objects, nullptr);
    return objects;
  }

  /// Gives the program one more reference to free. A predefined object names its own handle.
  static int give(const std::shared_ptr<T>& object, int predefined = 0) {
    const std::lock_guard lock(mutex_);
    if (object->handle == 0) {
      object->handle = predefined != 0 ? predefined : fresh_handle();
      object->is_predefined = predefined != 0;
      slot(index_of(object->handle)) = object.get();
    }
    ++object->references;
    object->self = object;
    return object->handle;
  }
  static T& freeable(int handle) {
    T& object = at(handle);
    require(!object.is_predefined && object.references > 0, T::kind.error_class,
            "the {} is predefined, or was freed before", T::kind.name);
    return object;
  }
  static void take_back(int* handle) {
    std::shared_ptr<T> last;
    T& object = T::outlives_free && at(*handle).is_predefined ? at(*handle) : freeable(*handle);
    const std::lock_guard lock(mutex_);
    last = !object.is_predefined && --object.references == 0 ? std::move(object.self) : nullptr;
    *handle = T::kind.null;
  }
  static void vacate(int handle) {
    const std::lock_guard lock(mutex_);
    slot(index_of(handle)) = nullptr;
    vacant_->push_back(index_of(handle));
  }

 private:
  static constexpr unsigned page_size = 1U << 12U;
  static constexpr unsigned capacity = 1U << 24U;
  static constexpr unsigned made_at_run_time = 3U << 30U;
  using Page = std::array<std::atomic<T*>, page_size>;

  /// MPICH's predefined handles of a kind differ in their low seven bits or their sign.
  static unsigned index_of(unsigned handle) {
    return handle >= made_at_run_time ? handle % capacity : (handle % 128) + (handle >> 31U << 7U);
  }
  static std::atomic<T*>& slot(unsigned index) {
    std::atomic<Page*>& page = pages_[index / page_size];
    page = page != nullptr ? page.load() : new Page{};
    return (*page)[index % page_size];
  }
  static int fresh_handle() {
    vacant_ = vacant_ != nullptr ? vacant_ : new std::vector<unsigned>;
    if (vacant_->empty()) {
      require(unused_ < capacity, MPI_ERR_NO_MEM, "{} {}s exist and were never freed", unused_,
              T::kind.name);
      vacant_->push_back(unused_++);
    }
    const unsigned index = vacant_->back();
    vacant_->pop_back();
    return static_cast<int>(made_at_run_time | T::kind.null | index);
  }

  static inline constinit std::mutex mutex_;
  static inline constinit std::array<std::atomic<Page*>, capacity / page_size> pages_{};
  static inline constinit std::vector<unsigned>* vacant_ = nullptr;
  static inline constinit unsigned unused_ = 256;
};

template <class T>
struct Object : std::enable_shared_from_this<T> {
  /// Whether the program may free a predefined one, to no effect.
  static constexpr bool outlives_free = false;

  int handle = 0;
  bool is_predefined = false;
  std::atomic<int> references = 0;
  std::shared_ptr<T> self;  ///< Set while the program has a reference.

  ~Object() {
    if (handle != 0) {
      Table<T>::vacate(handle);
    }
  }

 private:
  friend T;
  Object() = default;
};

}  // namespace hocket::mpi
