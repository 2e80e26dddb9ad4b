// Runs the code in docs/guide.md, whose asserts check the results that it claims.

#include <algorithm>
#include <iostream>
#include <span>
#include <sstream>
#include <vector>

#include "support/job.hpp"

#undef NDEBUG
#include <cassert>

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Guide);

#include "guide_program.inc"

TEST_P(Guide, TheFirstProgramPrintsTheAverage) {
  spawn({.count = 4}, [](int rank) {
    std::ostringstream output;
    std::streambuf* original = std::cout.rdbuf(output.rdbuf());
    guide_program();
    std::cout.rdbuf(original);
    EXPECT_EQ(output.str(), "rank " + std::to_string(rank) + " of 4: 1.5\n");
  });
}

TEST_P(Guide, EverySnippetDoesWhatItSays) {
  const std::vector<RankBody> snippets{
#include "guide_snippets.inc"
  };
  ASSERT_FALSE(snippets.empty());
  for (const RankBody& snippet : snippets) {
    launch(4, snippet);
  }
}

}  // namespace
}  // namespace hocket::test
