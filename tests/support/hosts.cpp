#include "support/hosts.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>
#include <thread>

namespace hocket::test {

namespace {

int make_network_namespace() {
  int descriptor = -1;
  std::thread([&] {
    if (unshare(CLONE_NEWNET) == 0) {
      descriptor = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    }
  }).join();
  return descriptor;
}

}  // namespace

Hosts::Hosts(int count) {
  for (int index = 0; index <= count; ++index) {
    const int descriptor = make_network_namespace();
    if (descriptor < 0) {
      return;
    }
    namespaces_.push_back(descriptor);
  }
  const int bridge = count;
  made_ = run(bridge, "ip link add name switch up type bridge");
  for (int host = 0; host < count && made_; ++host) {
    made_ = run(bridge, fmt::format("ip link add name port{} up master switch type veth"
                                    " peer name eth0 netns /proc/{}/fd/{}",
                                    host, getpid(), namespaces_[host])) &&
            run(host, fmt::format("ip link set lo up && ip address add {}/24 dev eth0 &&"
                                  " ip link set eth0 up",
                                  address(host)));
  }
}

Hosts::~Hosts() {
  for (const int descriptor : namespaces_) {
    close(descriptor);
  }
}

std::string Hosts::address(int host) { return fmt::format("10.77.0.{}", host + 1); }

void Hosts::enter(int host) const {
  if (setns(namespaces_.at(host), CLONE_NEWNET) != 0) {
    // Going on would send the test's traffic to the machine's real network.
    std::perror("cannot enter a test host");
    std::abort();
  }
}

bool Hosts::run(int host, const std::string& command) const {
  int status = -1;
  std::thread([&] {
    enter(host);
    status = std::system(("PATH=$PATH:/usr/sbin:/sbin; " + command).c_str());
  }).join();
  return status == 0;
}

void Hosts::unplug(int host) const {
  const int bridge = static_cast<int>(namespaces_.size()) - 1;
  EXPECT_TRUE(run(bridge, fmt::format("ip link set port{} nomaster", host)));
}

void Hosts::plug_in(int host) const {
  const int bridge = static_cast<int>(namespaces_.size()) - 1;
  EXPECT_TRUE(run(bridge, fmt::format("ip link set port{} master switch", host)));
}

void skip_without(const std::string& privilege) {
  const char* ci = std::getenv("CI");
  if (ci != nullptr && std::string_view(ci) == "true") {
    GTEST_FAIL() << "CI must allow " << privilege;
  }
  GTEST_SKIP() << "this test needs " << privilege;
}

}  // namespace hocket::test
