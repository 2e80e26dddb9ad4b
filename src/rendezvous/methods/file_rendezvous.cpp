#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "net/own_user.hpp"
#include "rendezvous/methods/methods.hpp"

// Locks end with the process that holds them, so they tell a live leader's file from one that a
// killed job left behind. The leader locks one byte to claim the file, and another once it has
// written the invitation. Guests on other hosts lock a third, to ask for a door beyond loopback.

namespace hocket::detail::meeting {

namespace {

class FileRendezvous : public RendezvousMethod {
 public:
  FileRendezvous(const Participant& self, std::string path) : self_(self), path_(std::move(path)) {
    const std::string folder = path_.substr(0, path_.rfind('/') + 1);
    if (access(folder.c_str(), X_OK) != 0) {
      refuse("the folder of the rendezvous file {} cannot be used: {}", path_, errno_text(errno));
    }
  }

  ~FileRendezvous() override { remove_file(); }

  std::optional<Door> open() override {
    if (self_.rank.value_or(0) != 0) {
      return std::nullopt;
    }
    if (!claimed_) {
      Descriptor file = open_file(O_RDWR | O_CREAT);
      // The last leader may have removed the file between its opening and its locking here.
      if (!file || !try_lock(file, claim_byte) || !is_still_at_path(file)) {
        return std::nullopt;
      }
      read_invitation(file);  // Refuses to overwrite a file that is not ours.
      // A stranger may have it open already, which no change of its mode would undo.
      if (is_open_to_others(file) && !std::exchange(has_replaced_, true) &&
          unlink(path_.c_str()) == 0) {
        return std::nullopt;
      }
      claimed_ = std::move(file);
    }
    Door door = open_new_door(self_, !is_wide_);
    const std::string text = std::string(heading) + door.invitation.to_text();
    fchmod(claimed_.get(), owner_only);  // It may have existed. Not every file system has modes.
    if (!may_grow_files_to(text.size()) || ftruncate(claimed_.get(), 0) != 0 ||
        pwrite(claimed_.get(), text.data(), text.size(), 0) != std::ssize(text) ||
        fdatasync(claimed_.get()) != 0 || !try_lock(claimed_, ready_byte)) {
      fail_with_errno("write " + path_);
    }
    return door;
  }

  Directions find(TimePoint /*until*/) override {
    const Descriptor file = open_file(O_RDONLY);
    if (!file) {
      return {.problem = "the file does not exist"};
    }
    const bool is_held = is_locked(file, ready_byte);
    const std::string text = read_invitation(file);
    if (!is_held) {
      return {.problem = "no running process holds the file"};
    }
    // Doubtful, as the leader may be changing doors.
    return {Invitation::from_text(text), true, "the file holds no invitation of this release"};
  }

  void ask_from_afar(const Invitation& /*invitation*/) override {
    Descriptor file = open_file(O_RDONLY);
    if (file && try_lock(file, afar_byte, F_RDLCK)) {
      asking_ = std::move(file);
    }
  }

  bool remind() override {
    return !is_wide_ && is_locked(claimed_, afar_byte) && !std::exchange(is_wide_, true);
  }

  void close() override { remove_file(); }

 private:
  static constexpr std::string_view heading = "hocket rendezvous\n";
  static constexpr off_t claim_byte = 0;
  static constexpr off_t ready_byte = 1;
  static constexpr off_t afar_byte = 2;
  static constexpr std::size_t longest_invitation = 1000;
  static constexpr mode_t owner_only = 0600;

  /// Empty if there is none yet.
  [[nodiscard]] Descriptor open_file(int flags) const {
    Descriptor file = Descriptor::open([&] {
      return ::open(path_.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, owner_only);
    });
    if (!file) {
      if ((errno != ENOENT && errno != ESTALE) || (errno == ENOENT && (flags & O_CREAT) != 0)) {
        fail_with_errno("open the rendezvous file " + path_);
      }
      return file;
    }
    struct stat status{};
    if (fstat(file.get(), &status) == 0 && (!S_ISREG(status.st_mode) || !is_own_file(file))) {
      refuse("{} is not a regular file of this user; expected one, or a path that is free", path_);
    }
    return file;
  }

  [[nodiscard]] bool try_lock(const Descriptor& file, off_t byte, short kind = F_WRLCK) const {
    flock lock{.l_type = kind, .l_start = byte, .l_len = 1};
    const bool locked = fcntl(file.get(), F_OFD_SETLK, &lock) == 0;
    if (!locked && errno != EAGAIN && errno != EACCES && errno != EINTR) {
      fail_with_errno("lock " + path_);
    }
    return locked;
  }

  [[nodiscard]] bool is_locked(const Descriptor& file, off_t byte) const {
    flock lock{.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    if (fcntl(file.get(), F_OFD_GETLK, &lock) != 0) {
      fail_with_errno("test the lock on " + path_);
    }
    return lock.l_type != F_UNLCK;
  }

  static bool is_open_to_others(const Descriptor& file) {
    struct stat status{};
    return fstat(file.get(), &status) == 0 && (status.st_mode & (S_IRWXG | S_IRWXO)) != 0;
  }

  [[nodiscard]] bool is_still_at_path(const Descriptor& file) const {
    struct stat opened{};
    struct stat named{};
    return fstat(file.get(), &opened) == 0 && stat(path_.c_str(), &named) == 0 &&
           opened.st_ino == named.st_ino;
  }

  std::string read_invitation(const Descriptor& file) const {
    std::string text(heading.size() + longest_invitation, '\0');
    const ssize_t length = pread(file.get(), text.data(), text.size(), 0);
    if (length < 0 && errno != ESTALE) {
      fail_with_errno("read " + path_);
    }
    text.resize(static_cast<std::size_t>(std::max<ssize_t>(length, 0)));
    if (!heading.starts_with(std::string_view(text).substr(0, heading.size()))) {
      refuse(
          "{} holds other data, which was left as it is; expected a path that is free, or an empty "
          "file",
          path_);
    }
    return text.substr(std::min(heading.size(), text.size()));
  }

  void remove_file() {
    if (claimed_ && is_still_at_path(claimed_)) {
      unlink(path_.c_str());
    }
    claimed_ = {};
  }

  const Participant& self_;
  std::string path_;
  Descriptor claimed_;
  Descriptor asking_;
  bool has_replaced_ = false;
  bool is_wide_ = self_.interface().has_value();
};

}  // namespace

std::unique_ptr<RendezvousMethod> file_rendezvous(const Participant& self, std::string path) {
  return std::make_unique<FileRendezvous>(self, std::move(path));
}

}  // namespace hocket::detail::meeting
