// Stores that each version of the format wrote, which must open whole for ever.
// Never change those files. For a new version, add its own:
//
//   FIRMLOG_WRITE_GOLDEN=tests/promises build/bin/golden_test

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "server/engine/core.h"
#include "server/engine/snapshot/snapshot.h"
#include "server/tools/backup.h"
#include "server/tools/repair.h"
#include "server/tools/restore.h"
#include "tests/engine/driver.h"
#include "tests/engine/model.h"
#include "tests/engine/test_worker.h"
#include "tests/promises/golden_history.h"
#include "tests/support/process.h"
#include "tests/support/status_macros.h"
#include "tests/support/temp_dir.h"

namespace firmlog::test {
namespace {

class GoldenTest : public GoldenHistory {
 protected:
  // Appends to two logs and moves a cursor.
  static Operation CommitOf(uint64_t client) {
    return {"",
            CommitOp{{{"plain", {{{"", "part"}}}}, {"parts", {{{"k", "v"}}}}},
                     {{"parts", {"c"}}}},
            {client, 7, 5}};
  }
  static engine::CursorRights RightsOf(uint64_t reader) {
    return {engine::CursorRights::Level::kRead, {reader}};
  }

  void MakeRecordsAndRows() {
    ASSERT_OK(engine_->CreateLog("keyed", {.index_keys = true}).Wait());
    ASSERT_OK(
        engine_->CreateLog("plain", {.max_age_seconds = 1U << 31}).Wait());
    ASSERT_OK(engine_->CreateLog("empty", {.is_protected = true}).Wait());
    Append("keyed", {}, WithHeaders());
    for (uint64_t i = 1; i <= 70; ++i) {
      Append("keyed", {{{KnownKeys()[i % 2], absl::StrCat("event ", i)}},
                       KnownProducers()[0],
                       i});
    }
    Append("plain", {{{"", std::string(40'000, 'x')}, {"", ""}, {"k", "y"}}});
    Append("plain", {{{"", std::string(20'000, 'z')}}, "~temporary", 1});
    ASSERT_OK(engine_->Trim("plain", 2, 0));
    ASSERT_OK(engine_
                  ->SetCursor("plain", "c", {.next_lsn = 3, .holds = true},
                              RightsOf(7))
                  .Wait());
  }

  // With notes, a writer's time that is ahead, a long key and a wrapping
  // producer.
  void MakeExtendedLog(const std::string& name) {
    ASSERT_OK(
        engine_->CreateLog(name, {.index_keys = true}, "the log's").Wait());
    Append(name,
           {.records = {{KnownKeys().back(), "long", kStart + 9 * kHour},
                        {"", "early", -1}},
            .producer = kWrappingProducer,
            .wrapping = engine::WrappingSequence{3, kSequenceWrap - 1, true}});
    Append(name, {}, WithNulls());
    Submit({"", CommitOp{.cursors = {{name,
                                      {.cursor = "c",
                                       .note = std::string(300, 'n')}}}}});
  }
  void MakeBackup(const std::string& directory) {
    ASSERT_OK(tools::Backup(
        *medium_, directory,
        [this](auto held, const tools::ChunkTaker& take) -> absl::Status {
          const auto snapshot = Must(engine_->TakeSnapshot(held));
          while (!snapshot->done()) {
            FIRMLOG_RETURN_IF_ERROR(take(Must(snapshot->Next())));
          }
          return absl::OkStatus();
        }));
  }

  void MakeGap() {
    const uint64_t id = Must(engine_->CreateLog("gapped", {}).Wait()).id;
    Append("gapped", {{{"", "before"}, {"", "rotten"}, {"", "after"}}});
    engine_.reset();
    const std::string path =
        absl::StrCat(options_.data_dir, "/archive/", id, "-1-0.log");
    std::string contents = ContentsOf(path);
    contents[contents.find("rotten")] = 'R';
    std::ofstream(path) << contents;
    std::filesystem::remove_all(Must(tools::Repair(*medium_, options_)).aside);
  }

  // So that the last checkpoint has rows that no sweep has reached yet.
  void MakeDeadRows() {
    ASSERT_OK(
        engine_
            ->CreateLog("forgetful", {.index_keys = true, .forget_keys = true})
            .Wait());
    ASSERT_OK(engine_->CreateLog("dead", {.index_keys = true}).Wait());
    for (const std::string& key : KnownKeys()) {
      Append("forgetful", {{{key, "x"}}});
      Append("dead",
             {{{key, "x"}}, "p" + std::to_string(key.size() + key.back()), 1});
    }
    ASSERT_OK(engine_->Trim("forgetful", 3, 0));
    ASSERT_OK(engine_->UpdateLog("forgetful", {.forget_keys = false}).Wait());
    ASSERT_OK(engine_->Trim("forgetful", 4, 0));
    ASSERT_OK(engine_->DeleteLog("dead", 0).Wait());
  }

  std::shared_ptr<TestWorker> Join(const std::string& queue,
                                   uint32_t capacity) {
    const auto worker = std::make_shared<TestWorker>(
        *engine_, engine::WorkerIdentity{.log = "jobs", .queue = queue});
    worker->Say({}, {}, capacity);
    RunQueues();
    return worker;
  }

  void RunQueues() {
    for (int i = 0; i < 20; ++i) {
      core_->queues().Step();
      core_->sequencer().Step();
    }
  }

  // Its first record waits, its second is dead and its third done.
  void MakeQueue(const std::string& name) {
    ASSERT_OK(engine_->CreateQueue(
        "jobs", name, {.order_by_key = true, .dead_letter_log = "jobs.dead"}));
    const auto worker = Join(name, 3);
    const auto lease = [&worker](size_t index) {
      return worker->deliveries.at(index).lease;
    };
    worker->Say({{lease(0), Verdict::kRetry, "later", 1000},
                 {lease(1), Verdict::kReject, "bad"},
                 {.lease = lease(2), .output_log = "parts", .output = name}},
                {}, 0);
    RunQueues();
  }

  void CheckQueue(const std::string& name) {
    const QueueInfo queue = Must(engine_->DescribeQueue("jobs", name));
    EXPECT_EQ(std::tuple(queue.backlog, queue.done, queue.retries, queue.dead),
              std::tuple(2, 1, 1, 1));
    EXPECT_EQ(queue.settings.dead_letter_log, "jobs.dead");
    const PendingRecord pending =
        Must(engine_->ListPending("jobs", name)).records.at(0);
    EXPECT_EQ(
        std::tuple(pending.lsn, pending.attempts, pending.error, pending.key),
        std::tuple(1, 1, "later", "a"));
  }

  void MakeEveryKindOfEntry() {
    core_->SetPump([this] { core_->sequencer().Step(); });
    Submit(CommitOf(3));
    WriteLineage(kReplayedLineage);
    MakeQueue("replayed");
    MakeExtendedLog("extended.replayed");
    ASSERT_OK(engine_->DeleteQueue("jobs", "deleted"));
    ASSERT_OK(engine::Pending<absl::Status>(
                  *core_, engine::Priority::kReclaim,
                  [](auto& turn) {
                    const engine::ClientId id{{2, 0}};
                    return turn.Write(
                        engine::ForgetClientsEntry{pmem::BytesOf(id)});
                  })
                  .Wait());
    ASSERT_OK(engine_->CreateLog("brief", {}).Wait());
    ASSERT_OK(engine_->DeleteLog("brief", 0).Wait());
    Append("keyed", {{{KnownKeys()[0], "late"}}, KnownProducers()[1], 1});
    ASSERT_OK(engine_->DeleteProducer("keyed", KnownProducers()[1]).Wait());
    ASSERT_OK(engine_
                  ->UpdateLog("plain", {.max_bytes = 1 << 30,
                                        .when_full = WhenFull::kRefuse,
                                        .trim_consumed = true})
                  .Wait());
    ASSERT_OK(engine_->Trim("plain", 3, 0));
    ASSERT_OK(engine_->SetCursor("keyed", "d", {.next_lsn = 9}).Wait());
    ASSERT_OK(engine_->DeleteCursor("plain", "c").Wait());
    ASSERT_OK(engine_->Fence("keyed", std::nullopt).Wait());
    ASSERT_OK(engine::Pending<absl::Status>(
                  *core_, engine::Priority::kReclaim,
                  [this](auto& turn) {
                    return turn.Write(engine::ExpireProducersEntry{now_});
                  })
                  .Wait());
    ASSERT_OK(engine_->SetCursor("keyed", "owned", {.holds = true}, RightsOf(7))
                  .Wait());
    ASSERT_OK(engine::Pending<absl::Status>(
                  *core_, engine::Priority::kReclaim,
                  [this](auto& turn) {
                    const engine::State& state = turn.state();
                    return turn.Write(engine::RedateEntry{
                        state.Row(*state.FindByName("keyed")).id, now_ - 1});
                  })
                  .Wait());
  }

  // A store that was restored, repaired and made a member, and is then copied
  // while it runs.
  void Write(const std::string& to, pmem::MediumKind kind) {
    const TempDir work;
    now_ = kStart;
    Use(work / "first", kind);
    MakeHistory(to + "/bucket");
    Open(/*as_member=*/false);
    MakeRecordsAndRows();
    MakeExtendedLog("extended");
    MakeBackup(to + "/backup");
    std::ofstream(to + "/backup.txt")
        << Must(RestoredDump(to + "/backup", work / "second"));
    MakeGap();
    Open(/*as_member=*/true);
    Append("plain", {{{"", "in a group"}}});
    ASSERT_OK(engine_->CreateLog("parts", {.index_keys = true}).Wait());
    Submit(CommitOf(1));
    Submit(CommitOf(2));
    ASSERT_OK(engine_->CreateLog("jobs", {}).Wait());
    ASSERT_OK(engine_->CreateLog("jobs.dead", {}).Wait());
    Append("jobs", {{{"a", "1"}, {"b", "2"}, {"c", "3"}, {"a", "4"}}});
    MakeQueue("saved");
    MakeQueue("deleted");
    MakeDeadRows();
    WriteLineage(kSavedLineage);
    Checkpoint();
    ASSERT_OK(engine_->SetCursor("plain", "c", {.next_lsn = 4}).Wait());
    Checkpoint();  // On `emulated`, through the micro-log.
    MakeEveryKindOfEntry();
    std::filesystem::copy(options_.data_dir, to + "/data",
                          std::filesystem::copy_options::recursive);
    ASSERT_OK(engine_->DeleteLog("gapped", 0).Wait());
    std::ofstream(to + "/data.txt") << Must(Dump(*engine_));
    core_->SetPump([this] { core_->sequencer().Step(); });
    engine_.reset();
  }

  absl::StatusOr<std::string> RestoredDump(const std::string& backup,
                                           const std::string& to) {
    engine_.reset();
    now_ = kStart + kHour;
    options_.data_dir = to;
    FIRMLOG_RETURN_IF_ERROR(
        tools::Restore(*medium_, backup, options_).status());
    Open(/*as_member=*/false);
    return Dump(*engine_);
  }

  void Check(const std::string& from, pmem::MediumKind kind, uint32_t version) {
    const TempDir work;
    std::filesystem::copy(from + "/data", work / "data",
                          std::filesystem::copy_options::recursive);
    now_ = kStart + 2 * kHour;
    Use(work / "data", kind);
    if (version > 1) {
      LoadBucket(from + "/bucket");
      EXPECT_EQ(SavedLineage(), pmem::BytesOf(kSavedLineage));
    }
    Open(/*as_member=*/true);
    EXPECT_EQ(leader_.types.size(), version == 1 ? 10 : 16);
    EXPECT_EQ(engine_->GetInfo().format_level, version);
    ASSERT_EQ(leader_.history.size(), 2);
    EXPECT_EQ(leader_.history[1].epoch, 2);
    EXPECT_EQ(Must(ReadOne("keyed", 1)), WithHeaders());
    EXPECT_TRUE(
        FailsWith(ReadOne("gapped", 2).status(), Reason::kCorrupt, "gap"));
    EXPECT_TRUE(Must(ReadOne("gapped", 3)).ends_with("after"));
    EXPECT_EQ(Must(engine_->DescribeLog("keyed").Wait()).rewound_to_lsn, 72);
    EXPECT_EQ(
        Must(engine_->GetProducer("plain", "~temporary").Wait()).next_sequence,
        1);
    if (version > 1) {
      EXPECT_EQ(Must(DumpClients(*core_)), "client 1 7 5\nclient 3 7 5\n");
      EXPECT_EQ(Must(ReadOne("extended", 3)), WithNulls());
      EXPECT_EQ(pmem::BytesOf(core_->archive().writable_catalog().lineage()),
                pmem::BytesOf(kReplayedLineage));
      CheckHistory();
      CheckQueue("saved");
      CheckQueue("replayed");
      EXPECT_EQ(Must(engine_->ListQueues({})).size(), 2);
      // These are retries, and so add nothing.
      Submit(CommitOf(1));
      Submit(CommitOf(3));
    }
    ASSERT_OK(engine_->DeleteLog("gapped", 0).Wait());
    EXPECT_EQ(Must(Dump(*engine_)), ContentsOf(from + "/data.txt"));
    Append("plain", {{{"", "and it goes on"}}});

    EXPECT_EQ(Must(RestoredDump(from + "/backup", work / "restored")),
              ContentsOf(from + "/backup.txt"));
    if (version > 1) CheckHistory();
    EXPECT_EQ(engine_->GetInfo().format_level, version);
    EXPECT_FALSE(engine_->SetCursor("plain", "c", {.next_lsn = 4}, RightsOf(8))
                     .Wait()
                     .ok());
    EXPECT_EQ(engine_->SetCursor("plain", "c", {.next_lsn = 4}, RightsOf(7))
                  .Wait()
                  .ok(),
              version > 1);
    engine_.reset();
  }

  // Each medium also opens what the other wrote.
  void CheckAll(const TempDir& stores, uint32_t version) {
    for (const char* writer : {"block", "emulated"}) {
      SCOPED_TRACE(writer);
      Check(stores / writer, pmem::MediumKind::kBlock, version);
      Check(stores / writer, pmem::MediumKind::kEmulated, version);
    }
  }
};

TEST_F(GoldenTest, TheCurrentVersionWritesOne) {
  const TempDir stores;
  Write(stores / "block", pmem::MediumKind::kBlock);
  Write(stores / "emulated", pmem::MediumKind::kEmulated);
  CheckAll(stores, pmem::kFormatVersion);
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  if (const char* directory = std::getenv("FIRMLOG_WRITE_GOLDEN")) {
    const std::string path = directory + FileName(pmem::kFormatVersion);
    ASSERT_FALSE(HasFailure() || std::filesystem::exists(path));
    ASSERT_EQ(RunProcess({"tar", "--owner=0", "--group=0", "-czf", path, "-C",
                          stores.path(), "block", "emulated"})
                  .exit_code,
              0);
  }
}

TEST_F(GoldenTest, ThatOfEveryVersionOpensWhole) {
  for (uint32_t version = 1; version <= pmem::kFormatVersion; ++version) {
    const TempDir stores;
    ASSERT_NO_FATAL_FAILURE(Unpack(version, stores));
    CheckAll(stores, version);
  }
}

}  // namespace
}  // namespace firmlog::test
