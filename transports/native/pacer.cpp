#include "native/pacer.hpp"

#include <algorithm>
#include <utility>

namespace hocket::detail {

namespace {

using Seconds = std::chrono::duration<double>;

// In bytes for a whole host, and as a time at its rate. The larger counts.
constexpr double least_lead = 64 << 10;
constexpr double least_at_port = 16 << 10;
/// Beyond a round trip: a peer's waking and answering, and two turns.
constexpr Duration spare_lead = std::chrono::milliseconds(1);
/// As long as a rank sleeps while it waits for its port.
constexpr Duration time_at_port = std::chrono::milliseconds(1);
constexpr Duration shortest_timing = std::chrono::milliseconds(5);
/// Over less, a burst into the kernel's buffers would be taken for the link's rate.
constexpr Duration memory_of_rate = std::chrono::milliseconds(20);
constexpr int links_in_mean = 8;
constexpr int sends_in_mean = 64;

}  // namespace

void Pacer::forget_call() {
  ahead_.clear();
  lead_ = 0;
  last_sent_at_.reset();
}

bool Pacer::is_within(std::size_t bytes, double least, Duration time) const {
  return static_cast<double>(bytes) <
         share_ * std::max(least, findings_.rate_of_host * Seconds(time).count());
}

bool Pacer::allows_more(std::uint64_t reached) {
  for (; !ahead_.empty() && ahead_.front().position < reached; ahead_.pop_front()) {
    lead_ -= ahead_.front().bytes;
  }
  waits_for_port_ = false;
  if (!is_within(lead_, least_lead, round_trip_ + spare_lead)) {
    return false;
  }
  if (!is_within(most_at_port_, least_at_port, time_at_port)) {
    most_at_port_ = 0;
    std::erase_if(at_port_, [&](Link* link) {
      const std::size_t bytes = link->bytes_at_port();
      most_at_port_ += bytes;
      return bytes == 0;
    });
    waits_for_port_ = !is_within(most_at_port_, least_at_port, time_at_port);
    has_seen_queue_ = has_seen_queue_ || !is_within(most_at_port_, least_at_port, {});
  }
  return !waits_for_port_;
}

void Pacer::note_sent(std::uint64_t position, std::size_t bytes, Link& link, TimePoint now) {
  ahead_.push_back({position, bytes});
  lead_ += bytes;
  most_at_port_ += bytes;
  if (std::ranges::find(at_port_, &link) == at_port_.end()) {
    at_port_.push_back(&link);
  }

  const double has_queued = std::exchange(has_seen_queue_, false) ? 1 : 0;
  findings_.share_queued_at_port += (has_queued - findings_.share_queued_at_port) / sends_in_mean;

  timed_bytes_ += bytes;
  const Duration timing = std::max(shortest_timing, round_trip_);
  timed_ += std::min(now - last_sent_at_.value_or(now), timing);  // The rest was for a late rank.
  last_sent_at_ = now;
  if (timed_ >= timing) {
    const double rate = static_cast<double>(timed_bytes_) / Seconds(timed_).count() / share_;
    findings_.rate_of_host +=
        (rate - findings_.rate_of_host) * (Seconds(timed_) / (timed_ + memory_of_rate));
    ++findings_.timings;
    timed_ = {};
    timed_bytes_ = 0;
    // A mean, since a new link may have seen only full queues.
    const Duration sample = link.round_trip();
    round_trip_ += round_trip_ == Duration() ? sample : (sample - round_trip_) / links_in_mean;
  }
}

}  // namespace hocket::detail
