#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "hocket/error.hpp"
#include "mesh/joining/meeting.hpp"
#include "support/handshakes.hpp"
#include "support/processes.hpp"
#include "support/scratch_folder.hpp"

namespace hocket::test {

using namespace std::chrono_literals;

/// `meet` as `init` calls it, with a timeout of 30 s unless one is given.
detail::Roster join(Options options = {});

/// Joins, and has every rank prove that it reaches every other at its address and has the same key.
detail::Roster join_and_check(const Options& options = {});

/// Expects `call` to throw `code`, blaming `ranks`, with each of `phrases` in its message.
void expect_failure(const std::function<void()>& call, ErrorCode code,
                    const std::vector<int>& ranks, std::initializer_list<std::string_view> phrases);

/// Connects as soon as something listens on that port of 127.0.0.1.
detail::Descriptor connect_when_open(int port);

/// Waits until the other side hangs up, and returns what it sent.
std::string read_until_closed(const detail::Descriptor& socket);

/// What the door at MASTER_PORT takes.
detail::Credentials door_credentials(const std::string& secret);

int master_port();

class Scratch : ScratchFolder {
 public:
  [[nodiscard]] std::string file(const std::string& name) const { return path() / name; }
  [[nodiscard]] bool is_empty() const { return std::filesystem::is_empty(path()); }
  /// A store with a file for each key.
  [[nodiscard]] Store store() const;
};

}  // namespace hocket::test
