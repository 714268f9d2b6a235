// A simulated store whose history is compressed, and may be in a bucket.

#ifndef FIRMLOG_TESTS_RECOVER_HISTORY_TEST_H_
#define FIRMLOG_TESTS_RECOVER_HISTORY_TEST_H_

#include <algorithm>
#include <string>
#include <vector>

#include "server/engine/upkeep/scrubber.h"
#include "server/tools/restore.h"
#include "tests/engine/simulated_bucket.h"
#include "tests/recover/repair_test.h"

namespace firmlog::test {

class HistoryTest : public RepairTest {
 protected:
  HistoryTest() {
    options_.compress = true;
    options_.on_notice = [this](std::string_view notice) {
      notices_.append(notice).push_back('\n');
    };
  }
  // The engine uses this object's members as it closes.
  void TearDown() override { Stop(); }

  void Reopen() {
    Stop();
    ASSERT_OK(Open());
  }
  static void TendOnce(engine::Core& core) {
    while (core.compressor().Step()) {
    }
    while (core.tier() != nullptr && core.tier()->Step()) {
    }
    core.checkpointer().Request();
    for (int i = 0; i < 4; ++i) core.Pump();
  }
  // Lets a minute pass, in which all upkeep is done.
  static void Tend(engine::Core& core, int64_t& now) {
    for (int round = 0; round < 20; ++round) {
      now += 3 * kNanosInSecond;
      TendOnce(core);
    }
  }
  void Tend() { Tend(*core_, now_); }

  std::vector<std::string> FilesEndingIn(std::string_view ending,
                                         const std::string& owner = "/data") {
    std::vector<std::string> paths = Files(owner + "/archive");
    std::erase_if(paths, [&](const std::string& path) {
      return !path.ends_with(ending);
    });
    return paths;
  }
  // Returns how many damaged places it found.
  uint64_t Scrub() {
    const engine::Signals& signals = core_->signals();
    const uint64_t before = signals.health.corruptions.load();
    const uint64_t passes = signals.measurements.scrub_passes.get();
    engine::Scrubber scrubber(core_->archive(), {std::chrono::seconds(1)});
    while (signals.measurements.scrub_passes.get() == passes) scrubber.Step();
    return signals.health.corruptions.load() - before;
  }
  engine::Options OptionsAt(const std::string& directory) const {
    engine::Options options = options_;
    options.data_dir = directory;
    return options;
  }
  absl::Status RestoreTo(pmem::Medium& medium, const std::string& directory) {
    now_ += kNanosInSecond;
    return tools::Restore(medium, "/backup", OptionsAt(directory), tuning_)
        .status();
  }
  absl::StatusOr<std::string> RestoredRecords(pmem::Medium& medium) {
    const std::string directory = absl::StrCat("/restored", ++restores_);
    FIRMLOG_RETURN_IF_ERROR(RestoreTo(medium, directory));
    FIRMLOG_ASSIGN_OR_RETURN(const auto engine,
                             OpenOn(medium, OptionsAt(directory)));
    return Records(*engine);
  }
  // Brings the backup on `medium_` up to date, with a power cut at each step.
  void CrashBackupAtEveryStep(const std::string& before,
                              engine::Form last_form) {
    const std::string after = Must(Records(*engine_));
    const Image image = ImageOf(medium_);
    for (int count = 1, crashed = 1; crashed != 0; ++count) {
      SCOPED_TRACE(count);
      pmem::SimulatedMedium medium(GetParam(), count);
      PutImage(medium, image);
      crashed = CrashAt(medium, count,
                        [&] { return BackUp(medium, last_form).status(); });
      const std::string found = Must(RestoredRecords(medium));
      ASSERT_TRUE(found == after || (crashed != 0 && found == before));
      ASSERT_TRUE(Must(BackUp(medium, last_form)).damage.empty());
      ASSERT_TRUE(Must(RestoredRecords(medium)) == after);
    }
  }

  SimulatedBucket bucket_;
  std::string notices_;
  int restores_ = 0;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_RECOVER_HISTORY_TEST_H_
