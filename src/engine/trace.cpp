#include "engine/trace.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/errors.hpp"
#include "base/wire.hpp"

namespace hocket::detail {

namespace {

constexpr std::size_t trace_buffer_bytes = std::size_t{256} << 10U;
constexpr std::string_view closing_bracket = "\n]\n";

/// Names need no more escaping than this: they are ours, but for the host's.
std::string json_safe(std::string text) {
  std::erase_if(text, [](char letter) { return letter < ' ' || letter == '"' || letter == '\\'; });
  return text;
}

std::string as_microseconds(Duration time) {
  return fmt::format("{}.{:03}", time.count() / 1000, time.count() % 1000);
}

/// Newcomers come after every rank that a job can start with.
int track_of(const Peer& self) {
  constexpr int first_newcomer = 1 << 30;
  return self.world_rank ? *self.world_rank + 1
                         : first_newcomer + static_cast<int>(self.id % first_newcomer);
}

std::string name_of(const Peer& self) {
  return self.world_rank ? fmt::format("rank {}", *self.world_rank)
                         : fmt::format("newcomer with pid {}", self.pid);
}

/// Bounded, since the holder may have been stopped.
bool lock_file(const Descriptor& file) {
  const TimePoint deadline = Clock::now() + std::chrono::seconds(1);
  while (flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || Clock::now() > deadline) {
      return false;
    }
    usleep(500);
  }
  return true;
}

}  // namespace

Trace::Trace(const std::string& folder, const Roster& roster)
    : track_(track_of(roster.peers[roster.rank])),
      name_(name_of(roster.peers[roster.rank])),
      epoch_offset_(std::chrono::system_clock::now().time_since_epoch() -
                    now().time_since_epoch()) {
  const Key job = derive_key(encode(std::string("trace file"), roster.keys.job()));
  path_ = fmt::format("{}/hocket-{:02x}{:02x}{:02x}{:02x}.json", folder, job[0], job[1], job[2],
                      job[3]);
  std::error_code opening_will_tell;
  std::filesystem::create_directories(folder, opening_will_tell);
  file_ =
      Descriptor::open([&] { return open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666); });
  if (!file_) {
    fail_with_errno(fmt::format("create {} for HOCKET_TRACE", path_));
  }
  add(fmt::format(
      R"json({{"ph":"M","name":"process_name","pid":{},"args":{{"name":"{} ({})"}}}})json", track_,
      name_, json_safe(roster.peers[roster.rank].host_name)));
}

Trace::~Trace() { write_out(); }

void Trace::add(const std::string& event) {
  unwritten_.append(",\n").append(event);
  if (unwritten_.size() > trace_buffer_bytes) {
    write_out();
  }
}

int Trace::add_group(const std::string& name) {
  const std::lock_guard lock(mutex_);
  add(fmt::format(R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":"{}"}}}})",
                  track_, ++rows_, json_safe(name)));
  return rows_;
}

void Trace::record(int row, const Operation& operation, TimePoint start, TimePoint end) {
  const bool is_collective = operation.transfers.empty();
  const Signature& signature =
      is_collective ? operation.call.signature : operation.transfers.front().signature;
  const std::string call = is_collective
                               ? fmt::format("#{} {}", operation.call.sequence, describe(signature))
                               : describe(signature, operation.transfers.front().peer);
  const std::string common = fmt::format(
      R"("name":"{}","cat":"hocket","pid":{},"tid":{},"args":{{"call":"{}","result":"{}"}})",
      operation.transfers.size() > 1 ? "batch" : to_string(signature.verb), track_, row, call,
      operation.error ? to_string(operation.error->code()) : "ok");
  const auto stamp = [&](TimePoint time) {
    return as_microseconds(time.time_since_epoch() + epoch_offset_);
  };

  const std::lock_guard lock(mutex_);
  if (is_collective || !operation.is_async()) {
    add(fmt::format(R"({{"ph":"X",{},"ts":{},"dur":{}}})", common, stamp(start),
                    as_microseconds(end - start)));
    return;
  }
  // Async transfers overlap each other, which slices of one row may not.
  ++async_events_;
  for (const auto& [phase, time] : {std::pair('b', start), std::pair('e', end)}) {
    add(fmt::format(R"({{"ph":"{}",{},"id2":{{"local":"{:#x}"}},"ts":{}}})", phase, common,
                    async_events_, stamp(time)));
  }
}

void Trace::flush() {
  const std::lock_guard lock(mutex_);
  write_out();
}

void Trace::write_out() {
  if (unwritten_.empty() || !file_) {
    unwritten_.clear();
    return;
  }
  bool written = false;
  if (lock_file(file_)) {
    const off_t size = lseek(file_.get(), 0, SEEK_END);
    const off_t offset = std::max<off_t>(size - std::ssize(closing_bracket), 0);
    unwritten_.front() = offset == 0 ? '[' : ',';
    unwritten_ += closing_bracket;
    written =
        may_grow_files_to(offset + unwritten_.size()) &&
        pwrite(file_.get(), unwritten_.data(), unwritten_.size(), offset) == std::ssize(unwritten_);
    flock(file_.get(), LOCK_UN);
  }
  if (!written) {
    warn(fmt::format("{} stops tracing: cannot write {}: {}", name_, path_, errno_text(errno)));
    file_ = {};
  }
  unwritten_.clear();
}

}  // namespace hocket::detail
