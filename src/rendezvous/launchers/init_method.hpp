#pragma once

#include <cstdint>
#include <string>

#include "rendezvous/variables.hpp"

namespace hocket::detail::meeting {

struct Endpoint {
  std::string host;  ///< A name, or a numeric address without brackets.
  std::uint16_t port = 0;

  [[nodiscard]] std::string to_string() const;
};

struct InitMethod {
  enum class Kind { unspecified, env, tcp, multicast, file };

  Kind kind = Kind::unspecified;
  Endpoint endpoint{};
  std::string path{};
  // From the query, as in "file:///tmp/meet?job=a&world_size=4".
  std::string job{};
  Given rank{};
  Given world_size{};
};

InitMethod parse_init_method(const Given& given);

/// A host name or a numeric address, which may be in brackets.
std::string parse_host(const Given& given);

/// The first name in a Slurm host list such as "node[01-04,09],login".
std::string first_host_of(const Given& list);

}  // namespace hocket::detail::meeting
