// A daemon whose wall clock is set back.

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <vector>

#include "tests/client/client_fixture.h"
#include "tests/support/eventually.h"

namespace firmlog::test {
namespace {

TEST(ClockTest, TimesNeverDecreaseAndASeekMissesNothingWhenItStepsBack) {
  const TempDir dir;
  const std::string behind = dir / "behind";
  TestDaemon daemon(
      {.process = {.environment = {{"LD_PRELOAD", FIRMLOG_TEST_CLOCK},
                                   {"FIRMLOG_TEST_CLOCK_BACK", behind}}}});
  const auto client = Must(Client::Connect(daemon.ring_address()));
  ASSERT_OK(client->CreateLog("log"));
  std::vector<int64_t> times;
  const auto append = [&] {
    times.push_back(
        Must(client->Append("log", std::to_string(times.size() + 1)))
            .time_unix_nanos);
  };
  append();
  append();
  std::ofstream(behind).close();
  append();
  daemon.Restart();  // Recovers from the journal.
  append();
  ASSERT_EQ(daemon.Stop(), 0);
  daemon.Start();  // Recovers from a checkpoint.
  append();
  std::filesystem::remove(behind);
  // The crash left the store's time as last saved, which may be before a
  // record's.
  EXPECT_TRUE(Eventually([&] {
    append();
    return times.back() > times[4];
  }));

  EXPECT_TRUE(std::ranges::is_sorted(times));
  EXPECT_TRUE(daemon.process().WaitForErr("going by the store's time"));
  for (const int64_t time : times) {
    const uint64_t first =
        std::ranges::lower_bound(times, time) - times.begin() + 1;
    EXPECT_EQ(BodiesOf(Take(*client->Read("log", {.since_unix_nanos = time}))),
              Numbers(first, times.size()));
  }
}

}  // namespace
}  // namespace firmlog::test
