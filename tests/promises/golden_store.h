// What the tests of the golden stores open them with.

#ifndef FIRMLOG_TESTS_PROMISES_GOLDEN_STORE_H_
#define FIRMLOG_TESTS_PROMISES_GOLDEN_STORE_H_

#include <gtest/gtest.h>

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/engine/core.h"
#include "tests/engine/driver.h"
#include "tests/engine/simulated_bucket.h"
#include "tests/support/process.h"
#include "tests/support/status_macros.h"
#include "tests/support/temp_dir.h"

namespace firmlog::test {

inline constexpr int64_t kStart = int64_t{1'800'000'000} * 1'000'000'000;
inline constexpr int64_t kHour = int64_t{3600} * 1'000'000'000;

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

class GoldenStore : public testing::Test {
 protected:
  void Use(const std::string& directory, pmem::MediumKind kind) {
    engine_.reset();
    options_ = {.data_dir = directory,
                .journal_bytes = 16 << 20,
                .clock = [this] { return now_; }};
    options_.tier.connect = bucket_.Options().connect;
    medium_ = Must(pmem::OpenMedium(kind, directory));
  }
  void Open(bool as_member) {
    engine_.reset();
    leader_ = {};
    options_.replication = as_member ? &leader_ : nullptr;
    auto core = Must(engine::Core::Open(*medium_, options_,
                                        {.pages_swept_at_once = 0,
                                         .rows_swept_in_step = 0,
                                         .chunk_bytes = 2000}));
    core_ = core.get();
    core_->sequencer().Step();
    engine_ = std::make_unique<engine::Engine>(std::move(core));
  }

  void Append(const std::string& log, const AppendOp& op,
              std::string_view packed = "") {
    Submit({log, op}, packed);
  }
  void Submit(const Operation& batch, std::string_view packed = "") {
    now_ += 1000;
    OwnedAppend append(batch);
    if (!packed.empty()) append.records = packed;
    append.rules = RecordRules::kStored;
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

  static std::string WithNulls() {
    const std::vector<NullableHeader> headers(kMaxHeaders + 1, {"\u00e9", {}});
    std::string packed;
    EXPECT_OK(PackRecord({.key = "", .headers = headers}, packed));
    return packed;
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

  static std::string FileName(uint32_t version) {
    return absl::StrCat("/store-v", version, ".tar.gz");
  }

  static void Unpack(uint32_t version, const TempDir& to) {
    const ProcessResult tar =
        RunProcess({"tar", "--no-same-owner", "-xf",
                    FIRMLOG_PROMISES + FileName(version), "-C", to.path()});
    ASSERT_EQ(tar.exit_code, 0) << tar.err;
  }

  // Seals every log's last segment, and compresses if the options say so.
  void SealAll() {
    now_ += int64_t{3'000'000'000};
    Checkpoint();
    while (core_->compressor().Step()) {
    }
  }
  // Of the log's first segment.
  engine::Extent FirstExtent(const std::string& log) {
    const engine::ReadableCatalog& catalog = core_->archive().catalog();
    return catalog.Extents(Must(catalog.View(log))).at(0);
  }

  SimulatedBucket bucket_;
  int64_t now_ = 0;
  engine::Options options_;
  LoneLeader leader_;
  std::unique_ptr<pmem::Medium> medium_;
  std::unique_ptr<engine::Engine> engine_;
  engine::Core* core_ = nullptr;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_PROMISES_GOLDEN_STORE_H_
