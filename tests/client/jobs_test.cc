// What services use a log for, from start to end. The audit log is a job for
// the shell, and is in tests/cli.

#include <array>
#include <future>
#include <map>

#include "tests/client/client_fixture.h"

namespace firmlog::test {
namespace {

// One run of a process that relays the rows of an outbox table. A row's
// sequence is its place in the table, from 1.
class Relay {
 public:
  explicit Relay(const std::string& address)
      : client_(Must(Client::Connect(address))) {
    const uint64_t token = Must(client_->Fence("orders")).fence_token;
    writer_ = Must(client_->OpenWriter(
        "orders", {.producer = "relay", .fence_token = token}));
    sent_ = writer_->start().next_sequence - 1;
  }

  // Sends the rows up to `last`, and does not wait.
  Writer& Send(const Strings& table, size_t last) {
    for (; sent_ < last; ++sent_) {
      const std::array<HeaderView, 2> headers = {
          {{"event-id", table[sent_]}, {"type", "placed"}}};
      writer_->AppendAsync({table[sent_], "", headers});
    }
    return *writer_;
  }

  // Abandons whatever is in flight.
  void Crash() { client_->Close(std::chrono::seconds(0)).IgnoreError(); }

 private:
  std::unique_ptr<Client> client_;
  std::unique_ptr<Writer> writer_;
  size_t sent_ = 0;
};

TEST_P(ClientTest, AnOutboxDeliversEachRowOnceThroughCrashesOfEveryParty) {
  const Strings table = Numbers(1, 3000);
  ASSERT_OK(client_->CreateLog("orders", {.max_bytes = 1 << 20,
                                          .when_full = WhenFull::kRefuse,
                                          .trim_consumed = true}));
  ASSERT_OK(client_->SetCursor("orders", "billing", {.holds = true}));
  // The consumer's own database, which has the LSN of the last row in it.
  Strings billed;
  const auto consume = [&](uint64_t limit, bool commit) {
    const uint64_t from =
        Must(client_->GetCursor("orders", "billing")).next_lsn;
    for (const Record& record : ReadAll(
             "orders", {.cursor = "billing", .limit = limit, .follow = true})) {
      if (record.lsn > billed.size()) billed.push_back(record.headers[0].value);
    }
    if (commit) {
      EXPECT_OK(client_->SetCursor("orders", "billing", {from + limit, from}));
    }
  };

  Relay first(address());
  ASSERT_OK(first.Send(table, 500).Flush());
  first.Send(table, 1000);
  first.Crash();
  consume(300, /*commit=*/true);
  consume(200, /*commit=*/false);

  Relay second(address());
  second.Send(table, 2000);
  daemon_.Restart();
  ASSERT_OK(second.Send(table, 2100).Flush());

  // The second is only thought to be dead.
  Relay third(other_address());
  EXPECT_TRUE(Rejected(second.Send(table, 2200).Flush(), Reason::kFenced));
  ASSERT_OK(third.Send(table, 3000).Flush());

  EXPECT_EQ(Must(client_->GetCursor("orders", "billing")).lag, 2700U);
  consume(2700, /*commit=*/true);
  EXPECT_EQ(billed, table);
  EXPECT_EQ(NextLsn("orders"), 3001U);
  EXPECT_TRUE(Eventually([&] { return FirstLsn("orders") == 3001; }));
}

TEST_P(ClientTest, EventSourcingDecidesOnEachEntitysWholeHistory) {
  constexpr int kHandlers = 4;
  constexpr int kCommands = 30;
  constexpr int kOrders = 3;
  ASSERT_OK(client_->CreateLog("orders", {.index_keys = true}));
  const auto projection = client_->Read("orders", {.follow = true});
  // An event is the length of its order's history, itself included.
  InParallel(kHandlers, [&](int /*handler*/) {
    const auto client = Connect();
    for (int done = 0; done < kCommands;) {
      const std::string order = "order-" + std::to_string(done % kOrders);
      const auto history = Take(*client->Read("orders", {.key = order}));
      const auto result = client->Append(
          "orders", {std::to_string(history.size() + 1), order},
          {.expected_key_lsn = history.empty() ? 0 : history.back().lsn});
      if (result.ok()) {
        ++done;
      } else {
        ASSERT_TRUE(Rejected(result, Reason::kConflict));
      }
    }
  });
  daemon_.Restart();
  std::map<std::string, Strings> orders;
  for (const Record& event : Take(*projection, kHandlers * kCommands)) {
    orders[event.key].push_back(event.body);
  }
  ASSERT_EQ(orders.size(), size_t{kOrders});
  for (const auto& [order, events] : orders) {
    EXPECT_EQ(events, Numbers(1, kHandlers * kCommands / kOrders)) << order;
  }
}

// An in-memory state machine whose value depends on every command and on their
// order.
struct Machine {
  void Apply(const std::string& command) {
    value = value * 1'000'003 + std::hash<std::string>()(command);
    ++next_lsn;
  }
  void CatchUp(Reader& reader, uint64_t tail) {
    for (const Record& record : Take(reader, tail - next_lsn)) {
      ASSERT_EQ(record.lsn, next_lsn);
      Apply(record.body);
    }
  }
  // Applies a command only once it is durable.
  absl::Status Serve(Writer& writer, const std::string& command) {
    const auto stored = writer.Append(command, {.expected_next_lsn = next_lsn});
    if (stored.ok()) Apply(command);
    return stored.status();
  }

  bool operator==(const Machine&) const = default;

  uint64_t value = 0;
  uint64_t next_lsn = 1;
};

TEST_P(ClientTest, AStandbyTakesOverARemoteWalWithEveryAcknowledgedCommand) {
  const LogRef wal("wal", Must(client_->CreateLog("wal")).id);
  const auto old_host = Connect();
  const uint64_t epoch = Must(old_host->Fence(wal, 0)).fence_token;
  Machine leader;
  auto served = std::async(std::launch::async, [&] {
    const auto writer = Must(old_host->OpenWriter(wal, {.fence_token = epoch}));
    absl::Status status;
    while (status.ok() && leader.next_lsn < 10'000'000) {
      status = leader.Serve(*writer, std::to_string(leader.next_lsn));
    }
    return status;
  });

  Machine standby;
  const auto feed = client_->Read(wal, {.follow = true});
  standby.CatchUp(*feed, 200);
  const Machine snapshot = standby;
  ASSERT_OK(client_->SetCursor(wal, "snapshot",
                               {.next_lsn = snapshot.next_lsn, .holds = true}));
  daemon_.Restart();
  standby.CatchUp(*feed, NextLsn(wal) + 200);

  const FenceResult promotion = Must(client_->Fence(wal, epoch));
  EXPECT_FALSE(old_host->Fence(wal, epoch).ok());
  standby.CatchUp(*feed, promotion.next_lsn);
  EXPECT_TRUE(Rejected(served.get(), Reason::kFenced, promotion.fence_token));
  EXPECT_TRUE(standby == leader);
  EXPECT_NE(Must(old_host->DescribeLog(wal)).fence_token, epoch);
  EXPECT_TRUE(Rejected(old_host->Trim(wal, 2, epoch), Reason::kFenced));

  const auto writer =
      Must(client_->OpenWriter(wal, {.fence_token = promotion.fence_token}));
  ASSERT_OK(standby.Serve(*writer, "the new leader's"));
  const TrimResult trim =
      Must(client_->Trim(wal, standby.next_lsn, promotion.fence_token));
  EXPECT_EQ(trim.first_lsn, snapshot.next_lsn);
  EXPECT_EQ(trim.held_by, "snapshot");

  daemon_.Restart();
  Machine restored = snapshot;
  restored.CatchUp(*client_->Read(wal, {.from_lsn = snapshot.next_lsn}),
                   standby.next_lsn);
  EXPECT_TRUE(restored == standby);
}

}  // namespace
}  // namespace firmlog::test
