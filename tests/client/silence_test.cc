// Reads and backups from a daemon that goes away, or stops answering.

#include <csignal>
#include <future>
#include <mutex>
#include <thread>

#include "absl/time/clock.h"
#include "tests/client/client_fixture.h"

namespace firmlog::test {
namespace {

using namespace std::chrono_literals;

// Far more than a connection buffers.
constexpr uint64_t kBulkRecords = 400;

void AppendBulk(Client& client, LogRef log) {
  const std::string padding(100'000, 'x');
  for (uint64_t i = 0; i < kBulkRecords; ++i) {
    client.AppendAsync(log, {padding, "k"});
  }
  ASSERT_OK(client.Flush());
}

// Connecting may take longer than the short timeout on a busy machine.
ClientOptions Impatient() { return {.timeout = 1s, .connect_wait = kPatience}; }

TEST_P(ClientTest, AResumedReadEndsWhereTheLogDidAtItsStart) {
  AppendBulk(*client_, "log");
  const auto reader = client_->Read("log");
  const size_t before = Take(*reader, 1).size();
  daemon_.Restart();
  AppendNumbers("log", 1, 3);
  EXPECT_EQ(before + Take(*reader).size(), kBulkRecords);
}

TEST_P(ClientTest, AResumedFollowingReadKeepsItsTimes) {
  const int64_t soon = absl::ToUnixNanos(absl::Now() + absl::Seconds(1));
  const int64_t later = absl::ToUnixNanos(absl::Now() + absl::Hours(1));
  const auto early =
      client_->Read("log", {.since_unix_nanos = later, .follow = true});
  const auto ending =
      client_->Read("log", {.until_unix_nanos = soon, .follow = true});
  ReadBatch batch;
  ASSERT_TRUE(ending->Next(batch));
  ASSERT_TRUE(early->Next(batch));
  daemon_.Restart();
  EXPECT_OK(EndOf(*ending));
  AppendNumbers("log", 1, 3);
  while (batch.next_lsn < 4) {
    ASSERT_TRUE(early->Next(batch));
    EXPECT_TRUE(batch.records.empty());
  }
}

TEST_P(ClientTest, AReadOrBackupGivesUpOnADaemonThatFreezesMidway) {
  AppendBulk(*client_, "log");
  const auto client = Connect(Impatient());
  const auto other = Connect(Impatient());
  const auto reader = other->Read("log");
  Take(*reader, 1);
  std::future<absl::Status> read;
  const absl::Status backup = client->Backup("", [&](std::string_view) {
    if (read.valid()) return absl::OkStatus();
    Freeze(daemon_);
    read = std::async(std::launch::async, [&] { return EndOf(*reader); });
    return absl::OkStatus();
  });
  EXPECT_TRUE(FailsWith(backup, Reason::kUnavailable, "stopped answering"));
  EXPECT_TRUE(
      FailsWith(read.get(), Reason::kDeadlineExceeded, "stopped answering"));
}

TEST_P(ClientTest, ASlowConsumerOutlastsTheTimeout) {
  AppendBulk(*client_, "log");
  const auto client = Connect(Impatient());
  const auto reader = client->Read("log");
  const size_t before = Take(*reader, 1).size();
  bool paused = false;
  EXPECT_OK(client->Backup("", [&](std::string_view) {
    if (!std::exchange(paused, true)) std::this_thread::sleep_for(1200ms);
    return absl::OkStatus();
  }));
  EXPECT_EQ(before + Take(*reader).size(), kBulkRecords);
}

TEST(ClientSilenceTest, AFollowingReadTellsAFrozenDaemonFromAQuietLog) {
  TestDaemon frozen;
  const TestDaemon quiet;
  std::mutex mutex;
  Strings events;
  const auto follow = [&](const TestDaemon& daemon, const std::string& name) {
    const auto client =
        Must(Client::Connect(daemon.unix_address(), Impatient()));
    const auto note = [&](const std::string& event) {
      const std::lock_guard lock(mutex);
      events.push_back(event);
    };
    const auto reader =
        client->Read("log", {.follow = true}, [&](const absl::Status& status) {
          note(name + ": " +
               (status.ok() ? "back" : std::string(status.message())));
        });
    for (ReadBatch batch; !batch.caught_up && reader->Next(batch);) {
    }
    note("waiting");
    return BodiesOf(Take(*reader, 1));
  };
  const auto seen = [&](size_t count) {
    return Eventually([&] {
      const std::lock_guard lock(mutex);
      return events.size() >= count;
    });
  };
  const auto one = Must(Client::Connect(frozen.address()));
  const auto two = Must(Client::Connect(quiet.address()));
  Must(one->CreateLog("log"));
  Must(two->CreateLog("log"));
  auto spared =
      std::async(std::launch::async, follow, std::cref(quiet), "quiet");
  EXPECT_TRUE(seen(1));
  auto cut =
      std::async(std::launch::async, follow, std::cref(frozen), "frozen");
  EXPECT_TRUE(seen(2));
  Freeze(frozen);
  EXPECT_TRUE(seen(3));
  frozen.process().Signal(SIGCONT);
  Must(one->Append("log", "1"));
  Must(two->Append("log", "2"));
  EXPECT_EQ(cut.get(), Strings{"1"});
  EXPECT_EQ(spared.get(), Strings{"2"});
  EXPECT_EQ(events,
            (Strings{"waiting", "waiting",
                     "frozen: the daemon stopped answering", "frozen: back"}));
}

TEST_P(ClientTest, ASilentFirstAddressLeavesTimeForTheNext) {
  TestDaemon silent;
  Freeze(silent);
  EXPECT_OK(
      Client::Connect(silent.address() + "," + address(), {.timeout = 2s}));
}

}  // namespace
}  // namespace firmlog::test
