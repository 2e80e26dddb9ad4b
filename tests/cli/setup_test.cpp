#include "shell.hpp"

namespace hocket::test {
namespace {

/// Runs scripts/setup against doubles of the package tools. Every package that it names is
/// installed, except libfmt-dev and shellcheck.
Outcome setup(const std::string& arguments) {
  return shell(R"sh(
      sed -n 's/^  \([a-z][a-z0-9+.-]*\)$/installed \1/p' "$SOURCE/scripts/setup" |
        sed -E 's/installed (libfmt-dev|shellcheck)/config-files \1/' >packages
      echo "cat '$PWD/packages'" >dpkg-query
      echo 'echo "$*"' >apt-get
      echo '"$@"' >sudo
      chmod +x dpkg-query apt-get sudo
      setup() { PATH=$PWD:$PATH "$SOURCE/scripts/setup" "$@"; }
      )sh" + arguments);
}

TEST(Setup, InstallsOnlyWhatTheGroupLacks) {
  EXPECT_THAT(setup("setup build").out, testing::EndsWith("recommends libfmt-dev\n"));
  EXPECT_THAT(setup("setup Lint").out, testing::EndsWith("recommends libfmt-dev shellcheck\n"));
}

TEST(Setup, DoesNothingWhenNothingIsMissing) {
  const Outcome outcome = setup("sed -i s/config-files/installed/ packages; setup");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out + outcome.err, "");
}

TEST(Setup, RefusesAnUnknownGroup) {
  const Outcome outcome = setup("setup tests");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("unknown group \"tests\"; expected build, test"));
}

}  // namespace
}  // namespace hocket::test
