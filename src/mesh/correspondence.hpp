#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>

#include "net/connection.hpp"

namespace hocket::detail {

/// The letters between this process and another, which arrive once and in order however often their
/// connection is replaced. A Unix socket ends only with its process, so it needs no numbers.
class Correspondence {
 public:
  void add(std::string letter, std::shared_ptr<const Descriptor> attached);
  /// Writes what `connection` has not had. Use the same one until `rewind`.
  void write_to(Connection& connection);
  /// That connection is gone, perhaps with all that has no receipt.
  void rewind() { written_ = 0; }
  void take_receipt(std::uint64_t through);
  /// How many letters are not known to have arrived.
  [[nodiscard]] std::size_t pending() const { return pending_.size(); }

  /// Whether the other's letter of this number is new.
  bool admit(std::uint64_t number);
  [[nodiscard]] std::uint64_t admitted() const { return admitted_; }

 private:
  struct Pending {
    std::uint64_t number;
    std::string letter;
    std::shared_ptr<const Descriptor> attached;
  };

  std::deque<Pending> pending_;
  std::size_t written_ = 0;  ///< Of those.
  std::uint64_t added_ = 0;
  std::uint64_t admitted_ = 0;
};

}  // namespace hocket::detail
