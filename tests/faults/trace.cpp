// HOCKET_TRACE.

#include <fstream>
#include <nlohmann/json.hpp>

#include "faults/drill.hpp"
#include "support/scratch_folder.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Trace);

struct Slice {
  double start;  // Microseconds.
  double length;
};

/// The slices called `name`, by rank, from the one file in `folder`.
std::map<int, std::vector<Slice>> read_slices(const std::filesystem::path& folder,
                                              const std::string& name) {
  const std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(folder), {});
  EXPECT_EQ(files.size(), 1U);
  EXPECT_TRUE(files.at(0).filename().string().starts_with("hocket-"));
  EXPECT_EQ(files.at(0).extension(), ".json");

  const auto trace = nlohmann::json::parse(std::ifstream(files.at(0)));
  std::map<int, int> rank_of_track;
  std::map<int, std::vector<Slice>> tracks;
  for (const auto& event : trace.is_array() ? trace : trace.at("traceEvents")) {
    if (event.at("name") == "process_name") {
      const std::string title = event.at("args").at("name");
      rank_of_track[event.at("pid")] = std::stoi(title.substr(std::size("rank")));
    } else if (event.at("ph") == "X" && event.at("name") == name) {
      tracks[rank_of_track.at(event.at("pid"))].push_back({event.at("ts"), event.at("dur")});
    }
  }
  return tracks;
}

TEST_P(Trace, HasATrackPerRankOnWhichAStragglerShows) {
  const ScratchFolder scratch;
  const auto folder = scratch.path() / "made on demand";
  Latch entered(3);
  launch({.count = 4, .environment = {{"HOCKET_TRACE", folder}}}, [&](Communicator& world) {
    if (world.rank() == 2) {
      entered.wait();
      std::this_thread::sleep_for(300ms);
    }
    Request request = world.all_reduce_async(numbers(4, 0));
    entered.count_down();
    request.wait();
    for (int step = 0; step < 300; ++step) {
      world.broadcast(numbers(4, 0), 0);
    }
  });

  const auto sums = read_slices(folder, "all_reduce");
  const auto broadcasts = read_slices(folder, "broadcast");
  ASSERT_EQ(sums.size(), 4U);
  for (const int rank : {0, 1, 3}) {
    EXPECT_EQ(broadcasts.at(rank).size(), 300U);
    const Slice waited = sums.at(rank).at(0);
    EXPECT_GT(waited.length, 290'000);
    EXPECT_GT(sums.at(2).at(0).start, waited.start + 290'000);
    EXPECT_LT(sums.at(2).at(0).start, waited.start + waited.length);
  }
}

TEST_P(Trace, SurvivesAKilledRankAndHoldsTheCallThatFailed) {
  const ScratchFolder scratch;
  Processes processes = four_losing({0});
  processes.environment["HOCKET_TRACE"] = scratch.path();
  Victim victim;
  launch(processes, [&](Communicator& world) {
    if (world.rank() == 0) {
      victim.die();
    }
    expect_error({ErrorCode::peer_failed}, [&] { world.barrier_async().wait(); });
  });
  EXPECT_EQ(read_slices(scratch.path(), "barrier").size(), 3U);
}

TEST_P(Trace, AFolderThatCannotBeMadeIsNamed) {
  const ScratchFolder scratch;
  std::ofstream(scratch.path() / "file") << "in the way";
  const std::string folder = scratch.path() / "file" / "trace";
  spawn({.count = 1, .environment = {{"HOCKET_TRACE", folder}}}, [&](int) {
    expect_error({.code = ErrorCode::system, .words = {folder}}, [] { (void)init(); });
  });
}

}  // namespace
}  // namespace hocket::test
