// What the simulation's crashes leave behind, damaged further as bad disks do.
// The outcome must be the right data, or a report that names the damage. A
// refused start must change nothing. After a repair, each record must be as it
// was, or be given up in the report.

#include <gtest/gtest.h>

#include <array>
#include <iostream>
#include <map>
#include <random>
#include <string>

#include "absl/strings/match.h"
#include "pmem/poplog_format.h"
#include "server/tools/repair.h"
#include "tests/engine/loose_store.h"
#include "tests/engine/simulated_store.h"
#include "tests/support/environment.h"

namespace firmlog::test {
namespace {

enum class Harm : uint8_t {
  kFlippedBit,
  kGarbage,
  kZeros,
  kMisdirectedWrite,
  kLostWrite,
  kOldFile,
  kShortFile,
  kMissingFile,
  kUnreadableFile,
};
constexpr std::array kHarmNames = {
    "a flipped bit",       "a torn block",   "a zeroed block",
    "a misdirected write", "a lost write",   "an old file",
    "a short file",        "a missing file", "a read error"};

// Key and body, by log and LSN.
using RecordMap = std::map<std::pair<std::string, uint64_t>, std::string>;

// Every record that can be read. The others must be named by an error.
absl::StatusOr<RecordMap> ReadableRecords(engine::Engine& engine) {
  RecordMap records;
  FIRMLOG_ASSIGN_OR_RETURN(const LogPage page, engine.ListLogs("", 0, ""));
  for (const LogInfo& log : page.logs) {
    for (uint64_t next = log.first_lsn; next < log.next_lsn;) {
      const auto keep = [&](const engine::StoredRecord& stored) {
        if (stored.lsn != next++) ADD_FAILURE() << "skipped to " << stored.lsn;
        records[{log.name, stored.lsn}] = stored.record.packed;
      };
      const auto reader = engine.NewReader(log.name, {.from_lsn = next}).Wait();
      const absl::Status status = reader.ok()
                                      ? (*reader)->Read(1 << 20, keep).status()
                                      : reader.status();
      if (status.ok()) continue;
      const ErrorDetail detail = DetailOf(status);
      if (detail.reason != Reason::kCorrupt || detail.actual > next ||
          detail.actual_end <= next) {
        return status;
      }
      next = detail.actual_end;
    }
  }
  return records;
}

// Writes over whatever recovery did not need, in case damage lurks there.
absl::StatusOr<std::string> CarryOnAndDump(LooseStore& store) {
  FIRMLOG_RETURN_IF_ERROR(store.engine->CreateLog("later", {}).Wait().status());
  for (int i = 0; i < 12; ++i) {
    FIRMLOG_RETURN_IF_ERROR(
        store.Append("later", {{{"", std::string(3000, 'x')}}}));
  }
  store.LosePower();
  FIRMLOG_RETURN_IF_ERROR(store.Open());
  return Dump(*store.engine);
}

// What an undamaged image holds.
struct Truth {
  std::string dump;
  std::string later_dump;
  RecordMap records;
  uint64_t sequence = 0;
  uint64_t watermark = 0;
  // Where the journal's last wave is.
  std::string last_path;
  size_t last_offset = 0;
  size_t last_size = 0;
};

void FindLastWave(const Image& image, LooseStore& store, Truth& truth) {
  const engine::JournalFiles& files = store.core->journal().files();
  const uint64_t end = store.core->journal().end().position;
  const uint64_t section = files.SectionOf(end);
  const std::string& contents = image.at(files.path(section));
  const uint64_t last = store.core->journal().last_sequence();
  for (size_t at = end - files.Base(section); at > pmem::kBlockBytes;) {
    at -= pmem::kLineBytes;
    // The first entry of a wave, and not a payload that looks a little like
    // one.
    const auto header = pmem::Load<pmem::EntryHeader>(&contents[at]);
    if (header.unfenced != 1 || header.epoch != 1 ||
        last - header.sequence > 1000)
      continue;
    truth.last_path = files.path(section);
    truth.last_offset = at;
    truth.last_size = end - files.Base(section) - at;
    return;
  }
}

class BadDiskTest : public testing::TestWithParam<size_t> {
 protected:
  void Examine(const Image& image) {
    const Image earlier = std::exchange(earlier_, image);
    if (!image.contains("/data/store")) return;
    Truth truth;
    {
      LooseStore store(GetParam(), image);
      store.options.tier.connect = bucket_;
      const auto mark = Must(engine::Watermark::Read(
          store.medium,
          Must(engine::StoreFiles::OpenDataDir(store.medium, store.options))));
      if (mark.has_value()) truth.watermark = mark->committed;
      ASSERT_OK(store.Open());
      truth.sequence = store.core->journal().last_sequence();
      FindLastWave(image, store, truth);
      // Recovery has completed a torn entry with zeros, which it need not have.
      if (LastWaveOf(ImageOf(store.medium), truth) != LastWaveOf(image, truth))
        return;
      truth.dump = Must(Dump(*store.engine));
      truth.records = Must(ReadableRecords(*store.engine));
      truth.later_dump = Must(CarryOnAndDump(store));
    }
    for (int trial = 0; trial < 10 && !HasFailure(); ++trial) {
      const auto harm = static_cast<Harm>(Below(kHarmNames.size()));
      Image damaged = image;
      const std::string path = Any(image).first;
      Inflict(harm, path, earlier, damaged);
      if (damaged == image && harm != Harm::kUnreadableFile) continue;
      const char* const name = kHarmNames[static_cast<size_t>(harm)];
      SCOPED_TRACE(absl::StrCat(name, " in ", path, ", trial ", trials_++));
      ++counts_[name];
      const bool at_the_end =
          LastWaveOf(damaged, truth) != LastWaveOf(image, truth);
      LooseStore store(GetParam(), damaged);
      store.options.tier.connect = bucket_;
      if (harm == Harm::kUnreadableFile) {
        CheckUnreadable(store, path, truth);
      } else {
        Check(store, truth, at_the_end,
              harm == Harm::kOldFile || harm == Harm::kLostWrite);
      }
    }
  }

  void RunSeed(uint64_t seed) {
    SimulationCounts crashes;
    SCOPED_TRACE(absl::StrCat("FIRMLOG_SEED=", seed));
    random_.seed(seed);
    earlier_.clear();
    const auto examine = [this](pmem::SimulatedMedium& medium,
                                const auto& bucket) {
      bucket_ = bucket;
      if (!HasFailure()) Examine(ImageOf(medium));
    };
    ASSERT_OK(Simulate(
        {.unit_bytes = GetParam(), .seed = seed, .after_crash = examine},
        crashes));
  }

  uint64_t trials_ = 0;
  std::map<std::string, uint64_t> counts_;
  std::mt19937_64 random_{1};
  engine::ObjectStoreFactory bucket_;
  Image earlier_;  // After the crash before.

 private:
  uint64_t Below(uint64_t bound) { return random_() % bound; }
  const Image::value_type& Any(const Image& image) {
    return *std::next(image.begin(), static_cast<int>(Below(image.size())));
  }
  // Mostly not in the zeros that fill most of a file.
  size_t AnyPlace(const std::string& contents) {
    const size_t at = Below(contents.size());
    const size_t used = contents.find_last_not_of('\0', at);
    return used == std::string::npos || Below(4) == 0 ? at : used;
  }
  static std::string LastWaveOf(const Image& image, const Truth& truth) {
    const auto file = image.find(truth.last_path);
    if (file == image.end() || file->second.size() < truth.last_offset) {
      return "";
    }
    return file->second.substr(truth.last_offset, truth.last_size);
  }

  void Inflict(Harm harm, const std::string& path, const Image& earlier,
               Image& image) {
    std::string& contents = image[path];
    if (contents.empty()) return;
    const size_t at = AnyPlace(contents);
    const size_t unit = Below(2) == 0 ? 512 : pmem::kBlockBytes;
    const size_t start = pmem::AlignDown(at, unit);
    const auto overwrite = [&](const std::string& source, size_t from) {
      for (size_t i = 0; i < unit && start + i < contents.size(); ++i) {
        contents[start + i] =
            from + i < source.size() ? source[from + i] : '\0';
      }
    };
    const std::string old = earlier.contains(path) ? earlier.at(path) : "";
    switch (harm) {
      case Harm::kFlippedBit:
        contents[at] = static_cast<char>(contents[at] ^ 1 << Below(8));
        break;
      case Harm::kGarbage: {
        std::string garbage(unit, '\0');
        for (char& byte : garbage) byte = static_cast<char>(random_());
        overwrite(garbage, 0);
        break;
      }
      case Harm::kZeros:
        overwrite("", 0);
        break;
      case Harm::kMisdirectedWrite: {
        const std::string source = Below(2) == 0 ? contents : Any(image).second;
        if (source.empty()) break;
        overwrite(source, pmem::AlignDown(AnyPlace(source), unit));
        break;
      }
      case Harm::kLostWrite:
        overwrite(old, start);
        break;
      case Harm::kOldFile:
        contents = old;
        break;
      case Harm::kShortFile:
        contents.resize(at);
        break;
      case Harm::kMissingFile:
        image.erase(path);
        break;
      case Harm::kUnreadableFile:
        break;
    }
  }

  void CheckUnreadable(LooseStore& store, const std::string& path,
                       const Truth& truth) {
    using Medium = pmem::SimulatedMedium;
    store.medium.SetHook([&](Medium::Operation operation, const auto& touched) {
      return operation == Medium::Operation::kRead && touched == path
                 ? Medium::Verdict::kFail
                 : Medium::Verdict::kProceed;
    });
    const absl::Status opened = store.Open();
    const auto dump = opened.ok() ? Dump(*store.engine) : opened;
    if (dump.ok()) {
      EXPECT_EQ(*dump, truth.dump);
    } else {
      EXPECT_TRUE(absl::StrContains(dump.status().message(), path))
          << dump.status();
    }
    store.Stop();
    store.medium.SetHook(nullptr);
    ASSERT_OK(store.Open());
    EXPECT_EQ(Must(Dump(*store.engine)), truth.dump);
  }

  void Check(LooseStore& store, const Truth& truth, bool at_the_end,
             bool has_old_bytes) {
    const Image before = ImageOf(store.medium);
    if (const absl::Status opened = store.Open(); !opened.ok()) {
      ++counts_["-> refused at start"];
      EXPECT_TRUE(absl::StrContains(opened.message(), "/data")) << opened;
      EXPECT_TRUE(before == ImageOf(store.medium)) << opened;
      CheckRepair(store, truth, at_the_end);
      return;
    }
    // They held whole what the crash has torn. Nobody was told its outcome.
    if (has_old_bytes &&
        store.core->journal().last_sequence() > truth.sequence) {
      ++counts_["-> an unanswered write kept"];
      return;
    }
    const absl::StatusOr<std::string> dump = Dump(*store.engine);
    // Only what had not reached the watermark can pass for a tear.
    ASSERT_GE(store.core->journal().last_sequence(), truth.watermark);
    if (at_the_end && dump.ok() && *dump != truth.dump) {
      ++counts_["-> taken for a torn tail"];
      return;
    }
    if (dump.ok()) {
      ++counts_["-> the right data"];
      ASSERT_EQ(*dump, truth.dump);
      EXPECT_EQ(Must(CarryOnAndDump(store)), truth.later_dump);
      return;
    }
    ++counts_["-> reported by a read"];
    ASSERT_TRUE(FailsWith(dump.status(), Reason::kCorrupt, "LSN"));
    // That limit again: a trim was dropped, after it had freed some space.
    const bool untrimmed =
        at_the_end && store.core->journal().last_sequence() < truth.sequence;
    if (untrimmed) ++counts_["   after a tail taken for torn"];
    for (const auto& [place, record] : Must(ReadableRecords(*store.engine))) {
      if (untrimmed && !truth.records.contains(place)) continue;
      ASSERT_TRUE(truth.records.contains(place))
          << place.first << " " << place.second;
      ASSERT_EQ(record, truth.records.at(place));
    }
    store.Stop();
    CheckRepair(store, truth, at_the_end);
  }

  // Each record comes back as it was, or the report gives it up.
  void CheckRepair(LooseStore& store, const Truth& truth, bool at_the_end) {
    const auto repaired =
        tools::Repair(store.medium, store.options, store.tuning);
    if (!repaired.ok()) {
      ++counts_["   and beyond repair with its journal"];
      EXPECT_TRUE(absl::StrContains(repaired.status().message(), "/data"))
          << repaired.status();
      return;
    }
    ASSERT_OK(store.Open());
    const RecordMap found = Must(ReadableRecords(*store.engine));
    const std::vector<tools::Finding>& findings = repaired->report.findings;
    std::string report;
    for (const auto& finding : findings) report += finding.Describe() + "\n";
    ASSERT_TRUE(repaired->report.damaged());
    // A lost entry may have made or deleted a log, so a name may mean another.
    const bool rewound = std::ranges::any_of(findings, [](const auto& each) {
      return each.kind == tools::Finding::Kind::kRewound ||
             absl::StrContains(each.Describe(), "recovered-");
    });
    ++counts_[rewound ? "   and repaired, back in time" : "   and repaired"];
    if (rewound || at_the_end) return;
    for (const auto& [place, record] : truth.records) {
      // Nothing is left that could name such a log.
      if (absl::StrContains(report, "a whole new log") &&
          !store.engine->DescribeLog(place.first).Wait().ok()) {
        continue;
      }
      const auto names = [&place](const tools::Finding& finding) {
        return finding.log == place.first &&
               finding.first_lsn <= place.second &&
               place.second < finding.end_lsn;
      };
      ASSERT_NE(found.contains(place), std::ranges::any_of(findings, names))
          << place.first << " " << place.second << "\n"
          << report;
      if (found.contains(place)) {
        ASSERT_TRUE(found.at(place) == record)
            << place.first << " " << place.second << "\n"
            << report;
      }
    }
  }
};

// Longer runs have found these: what a torn wave left behind taken for an
// entry, a log made and lost in one hole, and a last trim that was dropped.
TEST_P(BadDiskTest, SeedsThatOnceFailed) {
  for (const uint64_t seed : GetParam() == pmem::kBlockBytes
                                 ? std::array{195, 75}
                                 : std::array{43, 27}) {
    RunSeed(seed);
  }
  EXPECT_GT(trials_, 0);
}

TEST_P(BadDiskTest, GivesTheRightDataOrAReport) {
  const uint64_t wanted = FromEnvironment("FIRMLOG_DAMAGES", 2000);
  for (uint64_t seed = FromEnvironment("FIRMLOG_SEED", 1);
       trials_ < wanted && !HasFailure(); ++seed) {
    RunSeed(seed);
  }
  if (HasFailure()) return;
  std::cout << "damaged stores: " << trials_ << "\n";
  for (const auto& [name, count] : counts_) {
    std::cout << name << ": " << count << "\n";
  }
  for (const char* name : kHarmNames) EXPECT_GT(counts_[name], wanted / 100);
  for (const char* name : {"-> the right data", "-> refused at start",
                           "-> reported by a read", "   and repaired"}) {
    EXPECT_GT(counts_[name], wanted / 100) << name;
  }
}

FIRMLOG_ON_BOTH_MEDIA(BadDiskTest);

}  // namespace
}  // namespace firmlog::test
