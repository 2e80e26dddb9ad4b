#pragma once

#include "interpreter.hpp"

namespace hocket::python {

/// Keeps a torch storage's memory where it is. Holding the storage would not do: `resize_` and
/// `share_memory_` free its memory in place. So the pin owns that and lends it back, and torch
/// refuses to resize a loan. Needs the GIL.
class StoragePin {
 public:
  /// Shared memory cannot be moved, and is known by its owner. Older versions cannot change owners.
  static bool suits(nb::handle storage);

  /// `storage` is on the CPU, and outlives the pin.
  explicit StoragePin(nb::handle storage);
  StoragePin(const StoragePin&) = delete;
  ~StoragePin();

 private:
  nb::handle storage_;
};

}  // namespace hocket::python
