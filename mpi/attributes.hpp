#pragma once

#include "handles.hpp"

namespace hocket::mpi {

struct Keyval;

/// What the program has attached to a communicator or a datatype.
struct Labels {
  std::string name;
  std::vector<std::pair<std::shared_ptr<Keyval>, void*>> attributes{};

  /// Each runs the keys' callbacks, which get the owner's handle.
  void copy_attributes(int owner, Labels& to) const;
  void delete_attributes(int owner);
};

}  // namespace hocket::mpi
