// A simulated store with some of everything in it, and ways to crash the tools.

#ifndef FIRMLOG_TESTS_RECOVER_BUSY_STORE_H_
#define FIRMLOG_TESTS_RECOVER_BUSY_STORE_H_

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "server/tools/backup.h"
#include "tests/engine/simulated_store.h"

namespace firmlog::test {

class BusyStoreTest : public StoreTest {
 protected:
  // Several archive files, a trimmed front, keys, a producer, a cursor, a fence
  // and a log that is empty.
  void Populate() {
    ASSERT_OK(engine_->CreateLog("keyed", {.index_keys = true}).Wait());
    ASSERT_OK(engine_->CreateLog("fenced", {}).Wait());
    ASSERT_OK(engine_->Fence("fenced", std::nullopt).Wait());
    Fill(1, 600);
    FillKeyed(1, 60);
    ASSERT_OK(engine_->Trim("log", 330, 0));
    ASSERT_OK(engine_->SetCursor("log", "c", {.next_lsn = 400}).Wait());
  }
  static std::string KeyedBody(uint64_t number) {
    return absl::StrCat("<keyed ", number, ">");
  }
  // Odd LSNs have the key "a", and even ones "b".
  void FillKeyed(uint64_t first, uint64_t last) {
    for (uint64_t i = first; i <= last; ++i) {
      ASSERT_TRUE(
          Append({{{i % 2 == 0 ? "b" : "a", KeyedBody(i)}}, "p", i}, "keyed")
              .starts_with("stored"));
    }
  }

  absl::StatusOr<std::unique_ptr<engine::Engine>> OpenOn(
      pmem::Medium& medium, const engine::Options& options) {
    FIRMLOG_ASSIGN_OR_RETURN(auto core,
                             engine::Core::Open(medium, options, tuning_));
    return std::make_unique<engine::Engine>(std::move(core));
  }

  absl::StatusOr<tools::BackupResult> BackUp(
      pmem::Medium& medium, engine::Form last_form = engine::Form::kStub) {
    return tools::Backup(
        medium, "/backup",
        [&](auto held, const tools::ChunkTaker& take) -> absl::Status {
          FIRMLOG_ASSIGN_OR_RETURN(const auto snapshot,
                                   engine_->TakeSnapshot(held, last_form));
          while (!snapshot->done()) {
            FIRMLOG_ASSIGN_OR_RETURN(const std::string chunk, snapshot->Next());
            FIRMLOG_RETURN_IF_ERROR(take(chunk));
          }
          return absl::OkStatus();
        });
  }

  absl::StatusOr<std::vector<uint64_t>> Lsns(const std::string& log,
                                             const ReadOptions& options) {
    std::vector<uint64_t> lsns;
    FIRMLOG_RETURN_IF_ERROR(
        ReadAll(*engine_, log, options,
                [&](const auto& stored) { lsns.push_back(stored.lsn); }));
    return lsns;
  }
  // A line of log, LSN and body for each record. It steps over a repair's gaps.
  static absl::StatusOr<std::string> Records(engine::Engine& engine) {
    std::string text;
    FIRMLOG_ASSIGN_OR_RETURN(const LogPage page, engine.ListLogs("", 0, ""));
    for (const LogInfo& log : page.logs) {
      for (uint64_t from = log.first_lsn; from != 0;) {
        const absl::Status status = ReadAll(
            engine, log.name, {.from_lsn = from}, [&](const auto& stored) {
              absl::StrAppend(&text, log.name, " ", stored.lsn, " ",
                              std::string(stored.record.body), "\n");
            });
        if (!status.ok() && !FailsWith(status, Reason::kCorrupt, "gap"))
          return status;
        from = status.ok() ? 0 : DetailOf(status).actual_end;
      }
    }
    return text;
  }
  static absl::Status ReadAll(engine::Engine& engine, const std::string& log,
                              const ReadOptions& options,
                              engine::RecordVisitor visit) {
    FIRMLOG_ASSIGN_OR_RETURN(const auto reader,
                             engine.NewReader(log, options).Wait());
    for (engine::ReadProgress progress; !progress.finished;) {
      FIRMLOG_ASSIGN_OR_RETURN(progress, reader->Read(1 << 20, visit));
    }
    return absl::OkStatus();
  }

  // Runs `work`, and has the writeback of what it writes in `directory` fail.
  absl::Status WithFailedWriteback(const std::string& directory,
                                   absl::FunctionRef<absl::Status()> work) {
    medium_.SetHook([&](Op op, const std::string& path) {
      if (op == Op::kWrite && path.starts_with(directory)) {
        medium_.FailWriteback(path);
      }
      return Verdict::kProceed;
    });
    absl::Status status = work();
    medium_.SetHook(nullptr);
    return status;
  }

  // Runs `work` with a crash at its `count`th operation that changes anything,
  // and restarts the medium. False if it got through first, in which case the
  // power fails just after it.
  static bool CrashAt(pmem::SimulatedMedium& medium, int count,
                      absl::FunctionRef<absl::Status()> work,
                      bool lose_power = true) {
    medium.SetHook([&count](Op op, const std::string&) {
      return op != Op::kRead && --count == 0 ? Verdict::kCrash
                                             : Verdict::kProceed;
    });
    const absl::Status status = work();
    medium.SetHook(nullptr);
    const bool crashed = medium.crashed();
    if (!crashed) {
      EXPECT_OK(status);
    }
    medium.Crash();
    if (lose_power || !crashed) {
      medium.RestartAfterPowerLoss();
    } else {
      medium.RestartProcess();
    }
    return crashed;
  }
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_RECOVER_BUSY_STORE_H_
