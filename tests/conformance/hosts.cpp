// Jobs that span several hosts, which are network namespaces here.

#include <algorithm>

#include "support/checker.hpp"
#include "support/job.hpp"

namespace hocket::test {
namespace {

class SeveralHosts : public OnChannel {
 protected:
  static void check_placement(const std::vector<int>& placement) {
    const Hosts hosts(std::ranges::max(placement) + 1);
    if (!hosts) {
      return skip_without("network namespaces");
    }
    launch_on(hosts, placement, [&](Communicator& world) {
      Checker checker(world, placement);
      checker.share(4 << 20);
      for (const std::int64_t count : {0, 1, 33, 2'049, 200'001 / world.size()}) {
        checker.check_each_verb({.count = count});
        checker.check_each_verb({.count = count, .dtype = DType::bfloat16, .op = ReduceOp::avg});
      }
      checker.check_each_verb({.count = 1'500, .form = PartForm::uneven, .async = true});
      checker.check_each_verb({.count = 20'001, .shared = true});
      checker.check({.count = 700'001});
      checker.check({.count = 700'001, .shared = true});
      checker.check({.count = 700'001, .dtype = DType::float16});
      checker.check({.verb = Verb::reduce, .count = 700'001, .root = world.size() - 1});
      checker.check({.verb = Verb::broadcast, .count = 700'001, .root = world.size() / 2});
      world.barrier();

      // A group orders hosts by its own ranks.
      Communicator reversed = world.split(0, -world.rank());
      Checker(reversed, {placement.rbegin(), placement.rend()}).check_small_and_large();
    });
  }
};
HOCKET_ON_EACH_CHANNEL(SeveralHosts);

TEST_P(SeveralHosts, OneRankEach) { check_placement({0, 1, 2}); }
TEST_P(SeveralHosts, Even) { check_placement({0, 0, 0, 1, 1, 1}); }
TEST_P(SeveralHosts, Uneven) { check_placement({0, 1, 1, 1, 1, 1, 2, 2}); }
TEST_P(SeveralHosts, Interleaved) { check_placement({2, 0, 1, 0, 2, 1, 0}); }
TEST_P(SeveralHosts, MoreThanEight) { check_placement({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 3}); }

}  // namespace
}  // namespace hocket::test
