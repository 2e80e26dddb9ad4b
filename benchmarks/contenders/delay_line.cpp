// delay_line DEVICE MICROSECONDS: hands each packet that is routed to a TUN device back to the
// kernel that much later. Not every kernel has netem.

#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <deque>
#include <string>

int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  if (argc != 3) {
    std::fputs("usage: delay_line DEVICE MICROSECONDS\n", stderr);
    return 2;
  }
  const std::chrono::microseconds delay(std::stol(argv[2]));
  ifreq device{};
  std::string(argv[1]).copy(device.ifr_name, sizeof device.ifr_name - 1);
  device.ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR;
  pollfd tun{.fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC), .events = POLLIN};
  // Bursts of segments stay whole, which leaves the processor to the ranks.
  if (ioctl(tun.fd, TUNSETIFF, &device) != 0 ||
      ioctl(tun.fd, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) != 0) {
    std::perror("delay_line");
    return 1;
  }

  std::deque<std::pair<Clock::time_point, std::string>> held;
  for (std::array<char, 1 << 17> packet{};;) {
    for (ssize_t length = 0; (length = read(tun.fd, packet.data(), packet.size())) > 0;) {
      held.emplace_back(Clock::now() + delay, std::string(packet.data(), length));
    }
    const Clock::time_point now = Clock::now();
    for (; !held.empty() && held.front().first <= now; held.pop_front()) {
      if (write(tun.fd, held.front().second.data(), held.front().second.size()) < 0) {
        std::perror("delay_line");
      }
    }
    const auto wait = held.empty() ? std::chrono::seconds(1) : held.front().first - now;
    const timespec limit{wait / std::chrono::seconds(1), (wait % std::chrono::seconds(1)).count()};
    ppoll(&tun, 1, &limit, nullptr);
  }
}
