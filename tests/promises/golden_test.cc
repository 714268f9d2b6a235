// Stores that each version of the format wrote, which must open whole for ever.
// Never change those files. For a new version, add its own:
//
//   FIRMLOG_WRITE_GOLDEN=tests/promises build/bin/golden_test

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>

#include "absl/strings/str_cat.h"
#include "server/engine/core.h"
#include "server/engine/snapshot/snapshot.h"
#include "server/tools/backup.h"
#include "server/tools/repair.h"
#include "server/tools/restore.h"
#include "tests/engine/driver.h"
#include "tests/engine/model.h"
#include "tests/support/process.h"
#include "tests/support/status_macros.h"
#include "tests/support/temp_dir.h"

namespace firmlog::test {
namespace {

constexpr int64_t kStart = int64_t{1'800'000'000} * 1'000'000'000;
constexpr int64_t kHour = int64_t{3600} * 1'000'000'000;

// Leads a group of one, in the epoch after the one that the store has promised.
class LoneLeader final : public engine::Replication {
 public:
  void OnEntry(uint64_t /*sequence*/, uint64_t /*epoch*/,
               std::string_view payload) override {
    types.insert(payload[0]);
  }
  void Flush(engine::ReplicaLog& /*log*/) override {}
  bool Step(engine::ReplicaLog& log) override {
    if (history.empty()) {
      history = log.history();
      const uint64_t epoch = std::max<uint64_t>(log.marks().promise, 1) + 1;
      log.Mark([epoch](engine::ReplicaMarks& marks) { marks.promise = epoch; });
      log.BeginEpoch(epoch);
      log.Serve();
    }
    log.Commit(log.durable());
    log.ConfirmRound(log.TakeRound());
    log.AllowStaleReads();
    return false;
  }
  std::chrono::milliseconds patience() const override { return {}; }

  std::set<char> types;
  std::vector<engine::EpochStart> history;  // As it was found.
};

class GoldenTest : public testing::Test {
 protected:
  void Use(const std::string& directory, pmem::MediumKind kind) {
    engine_.reset();
    options_ = {.data_dir = directory,
                .journal_bytes = 16 << 20,
                .clock = [this] { return now_; }};
    medium_ = Must(pmem::OpenMedium(kind, directory));
  }
  void Open(bool as_member) {
    engine_.reset();
    leader_ = {};
    options_.replication = as_member ? &leader_ : nullptr;
    auto core = Must(engine::Core::Open(
        *medium_, options_,
        {.pages_swept_at_once = 0, .rows_swept_in_step = 0}));
    core_ = core.get();
    core_->sequencer().Step();
    engine_ = std::make_unique<engine::Engine>(std::move(core));
  }

  void Append(const std::string& log, const AppendOp& op,
              std::string_view packed = "") {
    Submit({log, op}, packed);
  }
  // Appends to two logs and moves a cursor.
  static Operation CommitOf(uint64_t client) {
    return {"",
            CommitOp{{{"plain", {{{"", "part"}}}}, {"parts", {{{"k", "v"}}}}},
                     {{"parts", {"c"}}}},
            {client, 7, 5}};
  }
  void Submit(const Operation& batch, std::string_view packed = "") {
    now_ += 1000;
    OwnedAppend append(batch);
    if (!packed.empty()) append.records = packed;
    append.SubmitTo(*engine_);
    while (!append.done()) core_->Pump();
    ASSERT_OK(append.status);
  }
  void Checkpoint() {
    core_->checkpointer().Request();
    for (int i = 0; i < 10; ++i) core_->Pump();
  }
  static std::string WithHeaders() {
    const std::array<HeaderView, 2> headers = {{{"type", "paid"}, {"e", ""}}};
    std::string packed;
    EXPECT_OK(PackRecord("with headers", "a", headers, packed));
    return packed;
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

  void MakeEveryKindOfEntry() {
    core_->SetPump([this] { core_->sequencer().Step(); });
    Submit(CommitOf(3));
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
    Open(/*as_member=*/false);
    MakeRecordsAndRows();
    MakeBackup(to + "/backup");
    std::ofstream(to + "/backup.txt")
        << Must(RestoredDump(to + "/backup", work / "second"));
    MakeGap();
    Open(/*as_member=*/true);
    Append("plain", {{{"", "in a group"}}});
    ASSERT_OK(engine_->CreateLog("parts", {.index_keys = true}).Wait());
    Submit(CommitOf(1));
    Submit(CommitOf(2));
    MakeDeadRows();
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

  absl::StatusOr<std::string> ReadOne(const std::string& log, uint64_t lsn) {
    FIRMLOG_ASSIGN_OR_RETURN(
        const auto reader,
        engine_->NewReader(log, {.from_lsn = lsn, .limit = 1}).Wait());
    std::string packed;
    const auto keep = [&](const auto& stored) {
      packed = stored.record.packed;
    };
    FIRMLOG_RETURN_IF_ERROR(reader->Read(1 << 20, keep).status());
    return packed;
  }

  void Check(const std::string& from, pmem::MediumKind kind, uint32_t version) {
    const TempDir work;
    std::filesystem::copy(from + "/data", work / "data",
                          std::filesystem::copy_options::recursive);
    now_ = kStart + 2 * kHour;
    Use(work / "data", kind);
    Open(/*as_member=*/true);
    EXPECT_EQ(leader_.types.size(), version == 1 ? 10 : 13);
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
      // These are retries, and so add nothing.
      Submit(CommitOf(1));
      Submit(CommitOf(3));
    }
    ASSERT_OK(engine_->DeleteLog("gapped", 0).Wait());
    EXPECT_EQ(Must(Dump(*engine_)), ContentsOf(from + "/data.txt"));
    Append("plain", {{{"", "and it goes on"}}});

    EXPECT_EQ(Must(RestoredDump(from + "/backup", work / "restored")),
              ContentsOf(from + "/backup.txt"));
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
  static std::string FileName(uint32_t version) {
    return absl::StrCat("/store-v", version, ".tar.gz");
  }

 private:
  int64_t now_ = 0;
  engine::Options options_;
  LoneLeader leader_;
  std::unique_ptr<pmem::Medium> medium_;
  std::unique_ptr<engine::Engine> engine_;
  engine::Core* core_ = nullptr;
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
    const ProcessResult tar =
        RunProcess({"tar", "--no-same-owner", "-xf",
                    FIRMLOG_PROMISES + FileName(version), "-C", stores.path()});
    ASSERT_EQ(tar.exit_code, 0) << tar.err;
    CheckAll(stores, version);
  }
}

}  // namespace
}  // namespace firmlog::test
