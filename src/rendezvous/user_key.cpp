#include "rendezvous/user_key.hpp"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "net/keys.hpp"
#include "net/own_user.hpp"
#include "rendezvous/stream.hpp"
#include "rendezvous/variables.hpp"

namespace hocket::detail::meeting {

namespace {

constexpr std::string_view key_below_home = ".config/hocket/key";
constexpr std::size_t longest_key = 4096;

std::string home_folder() {
  if (const Given home = variable("HOME"); home.text.starts_with('/')) {
    return home.text;
  }
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? entry.pw_dir : "/nonexistent";
}

[[noreturn]] void reject_key(const std::string& path, std::string_view reason) {
  fail(ErrorCode::rendezvous, "the key file {} {}", path, reason);
}

/// A link appears whole or not at all and never replaces a file, even on NFS. So of many that make
/// a key at once, all end up with the first one's.
void offer_new_key(const std::filesystem::path& path) {
  for (const std::filesystem::path& folder :
       {path.parent_path().parent_path(), path.parent_path()}) {
    // The mode is set again, whatever the umask.
    if (mkdir(folder.c_str(), 0700) == 0 ? chmod(folder.c_str(), 0700) != 0 : errno != EEXIST) {
      reject_key(path, "cannot be made: " + errno_text(errno));
    }
  }
  const std::string draft = fmt::format("{}.{}", path.string(), to_hex(random_bytes(8)));
  const std::string text = to_hex(random_bytes(sizeof(Key))) + '\n';
  const Descriptor file = Descriptor::open(
      [&] { return open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600); });
  const bool exists = file && fchmod(file.get(), 0600) == 0 && may_grow_files_to(text.size()) &&
                      write(file.get(), text.data(), text.size()) == std::ssize(text) &&
                      fsync(file.get()) == 0 &&
                      (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int reason = errno;
  unlink(draft.c_str());
  if (!exists) {
    reject_key(path, "cannot be made: " + errno_text(reason));
  }
}

Descriptor open_key(const std::string& path) {
  const auto open_it = [&] {
    return Descriptor::open([&] { return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); });
  };
  Descriptor file = open_it();
  if (!file && errno == ENOENT) {
    offer_new_key(path);
    // NFS may remember for a moment that there was none.
    const TimePoint until = Clock::now() + std::chrono::seconds(2);
    for (Backoff backoff; !(file = open_it()) && Clock::now() < until;) {
      backoff.pause(until);
    }
  }
  if (!file) {
    reject_key(path, "cannot be read: " + errno_text(errno));
  }
  return file;
}

}  // namespace

std::string user_key_path() { return std::filesystem::path(home_folder()) / key_below_home; }

std::string user_key() {
  const std::string path = user_key_path();
  const Descriptor file = open_key(path);
  struct stat status{};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) || !is_own_file(file)) {
    reject_key(path, "is not a regular file of this user's");
  }
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    reject_key(path, "is open to other users; `chmod 600` it, or delete it to get a new one");
  }
  std::string text(longest_key + 1, '\0');
  const ssize_t length = read(file.get(), text.data(), text.size());
  if (length < 0) {
    reject_key(path, "cannot be read: " + errno_text(errno));
  }
  text = trimmed(text.substr(0, length));
  if (text.size() < shortest_key || std::cmp_greater(length, longest_key)) {
    reject_key(path, fmt::format("should hold from {} to {} characters; delete it to get a new one",
                                 shortest_key, longest_key));
  }
  return text;
}

// It names no address to copy a key from, since whoever refused us has proved nothing.
std::string advise_on_keys() {
  return fmt::format(
      "\n  Hosts, and different users, must share a key. Run this once, and give that one value to "
      "every rank:"
      "\n    export HOCKET_SECRET=$(head -c 32 /dev/urandom | base64)"
      "\n  Or set it on none, and copy ~/{} from rank 0's host to the others.",
      key_below_home);
}

}  // namespace hocket::detail::meeting
