#include "rendezvous/user_key.hpp"

#include <sys/stat.h>

#include <fstream>

#include "fixtures.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

namespace fs = std::filesystem;
using detail::meeting::user_key;

class UserKey : public testing::Test {
 protected:
  void run(int count, const std::function<void(int)>& body) {
    run_processes({.count = count, .environment = {{"HOME", home.file("")}}}, body);
  }

  void save(const std::string& text) const {
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text;
    fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  }

  Scratch home;
  fs::path path = home.file(".config/hocket/key");
};

TEST_F(UserKey, IsOneAndPrivateThoughManyMakeItAtOnce) {
  constexpr int count = 32;
  Latch ready(count);
  run(count, [&](int) {
    umask(0);
    ready.arrive_and_wait();
    const std::string key = user_key();
    std::string saved;
    std::ifstream(path) >> saved;
    EXPECT_EQ(key, saved);
    EXPECT_EQ(key.size(), 64U);
  });
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(fs::status(path.parent_path()).permissions(), fs::perms::owner_all);
  EXPECT_EQ(std::distance(fs::directory_iterator(path.parent_path()), {}), 1);
}

TEST_F(UserKey, IsTakenAsPeopleSaveIt) {
  save("  typed into an editor \r\n\n");
  run(1, [](int) { EXPECT_EQ(user_key(), "typed into an editor"); });
}

TEST_F(UserKey, ThatIsUnsafeIsRefusedAndLeftAsItIs) {
  const auto expect_refusal = [&](std::string_view words) {
    run(1,
        [&](int) { expect_failure(user_key, ErrorCode::rendezvous, {}, {path.c_str(), words}); });
  };
  for (const std::size_t length : {0, 15, 5000}) {
    save(std::string(length, 'k'));
    expect_refusal("from 16 to 4096");
    EXPECT_EQ(fs::file_size(path), length);
  }
  save(std::string(32, 'k'));
  fs::permissions(path, fs::perms::group_read, fs::perm_options::add);
  expect_refusal("chmod 600");
  if (chown(path.c_str(), geteuid() + 1, -1) == 0) {
    expect_refusal("of this user's");
  }
  fs::remove(path);
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  expect_refusal("not a regular file");
}

}  // namespace
}  // namespace hocket::test
