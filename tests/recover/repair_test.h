// A simulated store, with ways to damage it and to judge its repair.

#ifndef FIRMLOG_TESTS_RECOVER_REPAIR_TEST_H_
#define FIRMLOG_TESTS_RECOVER_REPAIR_TEST_H_

#include <algorithm>
#include <bit>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "server/tools/repair.h"
#include "tests/recover/busy_store.h"

namespace firmlog::test {

class RepairTest : public BusyStoreTest {
 protected:
  using Kind = tools::Finding::Kind;

  // Room for a few dozen lone appends between checkpoints, on any medium.
  RepairTest() {
    tuning_.geometry = {{64 << 10, 4, 8 << 10}};
    tuning_.journal_buffer_bytes = 256 << 10;
  }

  // What follows stays in the journal alone.
  void HoldArchive() {
    Checkpoint();
    core_->SetPump([this] { core_->sequencer().Step(); });
  }
  absl::StatusOr<tools::Report> Verify(pmem::Medium& medium) {
    FIRMLOG_ASSIGN_OR_RETURN(
        const auto store, tools::OfflineStore::Open(medium, options_, tuning_));
    return tools::Verify(*store);
  }
  // Changes the control block alone, and keeps its checksum right.
  void ClaimGeometry(const engine::JournalGeometry& geometry) {
    const auto files = Must(engine::StoreFiles::OpenDataDir(medium_, options_));
    auto block =
        pmem::ControlBlock::Open(medium_, files.ControlPath(), files.id);
    ASSERT_OK(block);
    auto control = std::bit_cast<engine::Control>(block->value());
    control.geometry = geometry;
    control.point.position = pmem::kBlockBytes;
    ASSERT_OK(block->Write(std::bit_cast<pmem::ControlBlock::Value>(control)));
  }
  static std::string Summary(const tools::Report& report) {
    std::string text;
    for (const tools::Finding& each : report.findings) {
      if (each.kind == Kind::kDamaged) continue;
      absl::StrAppend(&text, std::string(each.KindName()), " ", each.log, " ",
                      each.first_lsn, "-", each.end_lsn, ";");
    }
    return text;
  }
  // Verifies, repairs, loses power and opens. Returns the summary.
  std::string RepairAndOpen() {
    const Image before = ImageOf(medium_);
    const tools::Report predicted = Must(Verify(medium_));
    EXPECT_TRUE(predicted.damaged());
    EXPECT_TRUE(before == ImageOf(medium_));
    const auto result = Must(tools::Repair(medium_, options_, tuning_));
    aside_ = result.aside;
    EXPECT_EQ(Summary(result.report), Summary(predicted));
    LosePower();
    const tools::Report after = Must(Verify(medium_));
    EXPECT_FALSE(after.damaged()) << after.findings[0].Describe();
    EXPECT_EQ(after.record_count, predicted.record_count);
    EXPECT_OK(Open());
    return Summary(result.report);
  }
  testing::AssertionResult StopsAtGap(const std::string& log,
                                      const ReadOptions& options,
                                      uint64_t first, uint64_t end) {
    const absl::Status status = Lsns(log, options).status();
    if (DetailOf(status).actual != first ||
        DetailOf(status).actual_end != end) {
      return testing::AssertionFailure() << status.message();
    }
    return FailsWith(status, Reason::kCorrupt, "a repair left this gap");
  }
  // Zeroes the whole journal entry that holds `text`, which is short.
  void Wipe(const std::string& text) {
    for (const std::string& path : Files("/data/journal")) {
      std::string contents = medium_.Contents(path);
      const size_t at = contents.find(text);
      if (at == std::string::npos || !absl::StrContains(path, "journal-"))
        continue;
      contents.replace(pmem::AlignDown(at, 64) - 64, 128, 128, '\0');
      medium_.SetContents(path, std::move(contents));
      return;
    }
    FAIL() << text;
  }
  static std::set<std::string> Lines(const std::string& text) {
    return absl::StrSplit(text, '\n', absl::SkipEmpty());
  }
  // The open store has just those of `lines` that `report` has not given up.
  void ExpectAccounted(std::set<std::string> lines,
                       const tools::Report& report) {
    std::erase_if(lines, [&report](const std::string& line) {
      const std::vector<std::string> words = absl::StrSplit(line, ' ');
      const uint64_t lsn = std::stoull(words[1]);
      return std::ranges::any_of(report.findings, [&](const auto& finding) {
        return finding.log == words[0] && finding.first_lsn <= lsn &&
               (lsn < finding.end_lsn || finding.kind == Kind::kRewound);
      });
    });
    std::set<std::string> found = Lines(Must(Records(*engine_)));
    // A trim may be among what was lost.
    std::erase_if(found, [](const std::string& line) {
      return line.starts_with("log 33") &&
             line.ends_with(line.substr(4, 3) + ">");
    });
    std::erase_if(lines, [](const std::string& line) {
      return line.starts_with("log 33");
    });
    EXPECT_TRUE(found == lines) << Summary(report);
  }
  static std::string Ids(engine::Engine& engine) {
    std::string text;
    for (const LogInfo& log : Must(engine.ListLogs("", 0, "")).logs) {
      absl::StrAppend(&text, log.name, " ", log.id, " ", log.previous_id, " ",
                      log.next_lsn, " ", log.fence_token, "\n");
    }
    return text;
  }

  std::string aside_;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_RECOVER_REPAIR_TEST_H_
