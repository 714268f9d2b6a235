// Verify and repair, on the simulated medium.

#include "server/tools/repair.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <random>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "server/tools/rebuild.h"
#include "tests/recover/busy_store.h"

namespace firmlog::test {
namespace {

using Kind = tools::Finding::Kind;

class RepairTest : public BusyStoreTest {
 protected:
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
  void CrashRepairAtEveryStep();

  std::string aside_;
};

TEST_P(RepairTest, ASoundStoreIsLeftAloneEvenAfterACrash) {
  Populate();
  HoldArchive();
  Fill(601, 605);
  LosePower();
  const Image before = ImageOf(medium_);
  const tools::RepairResult result =
      Must(tools::Repair(medium_, options_, tuning_));
  EXPECT_TRUE(result.report.findings.empty());
  EXPECT_EQ(result.report.record_count, 276 + 60);
  EXPECT_TRUE(before == ImageOf(medium_));
}

TEST_P(RepairTest, ATornTailIsNoDamageAndVerifyAgreesWithTheDaemon) {
  Populate();
  for (int round = 1; round <= 150; ++round) {
    int count = round % 23;
    medium_.SetHook([&count](Op, const std::string&) {
      return count-- == 0 ? Verdict::kCrash : Verdict::kProceed;
    });
    while (!medium_.crashed()) {
      std::deque<OwnedAppend> wave;
      for (int i = 0; i < 8; ++i) {
        wave.emplace_back("log", AppendOp{{{"", std::string(300, 'x')}}})
            .SubmitTo(*engine_);
      }
      while (!wave.back().done()) core_->Pump();
    }
    medium_.SetHook(nullptr);
    LosePower();
    const tools::Report report = Must(Verify(medium_));
    ASSERT_TRUE(report.findings.empty()) << report.findings[0].Describe();
    ASSERT_OK(Open());
    const LogInfo log = Describe();
    ASSERT_EQ(report.record_count, log.next_lsn - log.first_lsn + 60);
    ASSERT_OK(engine_->Trim("log", log.next_lsn - 20, 0));
  }
}

TEST_P(RepairTest, RotInTheArchiveCostsJustItsRecords) {
  Populate();
  const uint64_t id = Describe().id;
  Stop();
  Rot("/data/archive", Body(450));
  Rot("/data/archive", Body(452));
  Rot("/data/archive", KeyedBody(31));
  const std::string path = Files("/data/archive").back();
  const std::string rotten = medium_.Contents(path);
  EXPECT_EQ(RepairAndOpen(),
            "lost keyed 31-32;lost log 450-451;lost log 452-453;");
  EXPECT_EQ(medium_.Contents(aside_ + path.substr(path.rfind('/'))), rotten);
  EXPECT_TRUE(
      absl::StrContains(medium_.Contents(aside_ + "/report.txt"), "LSN 452"));

  EXPECT_EQ(Describe().id, id);
  EXPECT_TRUE(StopsAtGap("log", {}, 450, 451));
  EXPECT_EQ(Must(Lsns("log", {.from_lsn = 453})).size(), 148);
  EXPECT_EQ(Must(Lsns("keyed", {.limit = 15, .key = "a"})).back(), 29);
  EXPECT_TRUE(StopsAtGap("keyed", {.key = "a"}, 31, 32));
  EXPECT_EQ(Must(Lsns("keyed", {.from_lsn = 32, .key = "a"})).size(), 14);
  EXPECT_EQ(core_->signals().health.corruptions.load(), 0);
  ASSERT_OK(engine_->Trim("log", 453, 0));
  Fill(601, 610);
  EXPECT_EQ(Must(Lsns("log", {})).size(), 158);
}

TEST_P(RepairTest, AKeysRecordsBeforeDamageAreStillRead) {
  Populate();
  Checkpoint();
  Rot("/data/archive", KeyedBody(31));
  EXPECT_EQ(Must(Lsns("keyed", {.limit = 15, .key = "a"})).back(), 29);
  EXPECT_TRUE(
      FailsWith(Lsns("keyed", {.key = "a"}), Reason::kCorrupt, "LSN 31"));
}

TEST_P(RepairTest, AKeyWhoseLatestRecordIsLostSaysSo) {
  Populate();
  ASSERT_OK(engine_->CreateLog("uneven", {.index_keys = true}).Wait());
  Append({{{"a", "<first>" + std::string(200, 'x')},
           {"b", "<second>"},
           {"c", ""}}},
         "uneven");
  Stop();
  Rot("/data/archive", "<first>");
  Rot("/data/archive", "<second>");
  EXPECT_EQ(RepairAndOpen(), "lost uneven 1-3;");
  EXPECT_TRUE(
      FailsWith(engine_->GetLatest("uneven", "b", [](const auto&) {}).Wait(),
                Reason::kCorrupt, "gap"));
}

TEST_P(RepairTest, ALostAppendLeavesAGapAndLaterEntriesCount) {
  Populate();
  const uint64_t id = Must(engine_->DescribeLog("keyed").Wait()).id;
  HoldArchive();
  FillKeyed(61, 66);
  Fill(601, 601);
  ASSERT_OK(engine_->Trim("keyed", 50, 0));
  ASSERT_OK(engine_->SetCursor("keyed", "c", {.next_lsn = 65}).Wait());
  LosePower();
  Rot("/data/journal", KeyedBody(63));
  // No later append tells of this one, but its own head does.
  Rot("/data/journal", Body(601));
  ASSERT_FALSE(Open().ok());

  EXPECT_EQ(RepairAndOpen(), "lost keyed 63-64;lost log 601-602;");
  EXPECT_EQ(Must(engine_->DescribeLog("keyed").Wait()).id, id);
  EXPECT_TRUE(StopsAtGap("keyed", {}, 63, 64));
  EXPECT_TRUE(StopsAtGap("keyed", {.key = "b"}, 63, 64));
  EXPECT_TRUE(StopsAtGap("log", {}, 601, 602));
  EXPECT_EQ(Must(engine_->GetCursor("keyed", "c").Wait()).next_lsn, 65);
  EXPECT_TRUE(Append({{{"b", KeyedBody(66)}}, "p", 66}, "keyed")
                  .starts_with("duplicate"));
  FillKeyed(67, 68);
  EXPECT_EQ(Must(Lsns("keyed", {.from_lsn = 64, .key = "b"})),
            (std::vector<uint64_t>{64, 66, 68}));
  EXPECT_TRUE(Append({{{"", ""}}}).starts_with("stored 602"));
}

TEST_P(RepairTest, WhatATornWaveLeftIsNotTakenForARecord) {
  const auto append_wave = [this](const std::vector<std::string>& bodies) {
    std::deque<OwnedAppend> wave;
    for (const std::string& body : bodies) {
      wave.emplace_back("log", AppendOp{{{"", body}}}).SubmitTo(*engine_);
    }
    while (!wave.back().done()) core_->Pump();
  };
  HoldArchive();
  append_wave({"<kept>", "<torn>", "<left over>"});
  LosePower();
  Rot("/data/journal", "<torn>");
  const Image torn = ImageOf(medium_);

  using Waves = std::vector<std::vector<std::string>>;
  for (const Waves& waves :
       {Waves{{"<2>"}}, Waves{{"<2>"}, {"<3>"}, {"<4>"}},
        Waves{{"<2>", "<3>"}, {"<4>"}}, Waves{{"<2>", "<3>", "<4>"}}}) {
    PutImage(medium_, torn);
    ASSERT_OK(Open());
    core_->SetPump([this] { core_->sequencer().Step(); });
    for (const auto& bodies : waves) append_wave(bodies);
    std::set<std::string> lines = Lines(Must(Records(*engine_)));
    ASSERT_EQ(lines.erase("log 1 <kept>"), 1);
    LosePower();
    Rot("/data/journal", "<kept>");
    EXPECT_EQ(RepairAndOpen(), "lost log 1-2;");
    EXPECT_EQ(Lines(Must(Records(*engine_))), lines);
    Stop();
  }
}

TEST_P(RepairTest, ATrimAfterAGapLandsOnItsRecord) {
  HoldArchive();
  Fill(1, 6);
  ASSERT_OK(engine_->Trim("log", 5, 0));
  LosePower();
  Rot("/data/journal", Body(2));
  EXPECT_EQ(RepairAndOpen(), "");
  EXPECT_EQ(Must(Lsns("log", {})), (std::vector<uint64_t>{5, 6}));
}

TEST_P(RepairTest, WhatTheArchiveHasIsNotLost) {
  Populate();
  HoldArchive();
  FillKeyed(61, 66);
  const std::string records = Must(Records(*engine_));
  ASSERT_OK(core_->archive().Sync());
  LosePower();
  Rot("/data/journal", KeyedBody(63));
  EXPECT_EQ(RepairAndOpen(), "");
  EXPECT_EQ(Must(Records(*engine_)), records);
  EXPECT_EQ(Must(Lsns("keyed", {.key = "a"})).size(), 33);
}

TEST_P(RepairTest, AnEntryThatMayHaveBeenAnythingRewindsTheUncertainLogs) {
  Populate();
  const LogInfo log = Describe();
  const LogInfo keyed = Must(engine_->DescribeLog("keyed").Wait());
  HoldArchive();
  Fill(601, 601);
  FillKeyed(61, 62);
  const uint64_t token =
      Must(engine_->DescribeLog("fenced").Wait()).fence_token;
  LosePower();
  Wipe(Body(601));

  EXPECT_EQ(RepairAndOpen(), "rewound fenced 1-1;rewound log 601-601;");
  EXPECT_EQ(Must(engine_->DescribeLog("keyed").Wait()).id, keyed.id);
  EXPECT_EQ(Describe().previous_id, log.id);
  EXPECT_EQ(Describe().rewound_to_lsn, 601);
  EXPECT_EQ(Must(Lsns("log", {})).size(), 271);
  EXPECT_EQ(Must(engine_->GetCursor("log", "c").Wait()).next_lsn, 400);
  EXPECT_TRUE(FailsWith(engine_->Trim("fenced", 1, token), Reason::kFenced));
}

TEST_P(RepairTest, ALostCommitHidesNoOtherLoss) {
  Populate();
  HoldArchive();
  const AppendOp lost{{{"", "<lost part>"}}};
  ASSERT_TRUE(Submit({"", CommitOp{{{"keyed", {{{"", "x"}}}}, {"log", lost}}}})
                  .starts_with("stored"));
  ASSERT_OK(engine_->SetCursor("log", "lost-cursor", {}).Wait());
  Fill(602, 602);
  FillKeyed(61, 61);
  LosePower();
  Rot("/data/journal", "<lost part>");
  Rot("/data/journal", "lost-cursor");
  // Two entries and two gaps, but one entry made both.
  EXPECT_EQ(RepairAndOpen(),
            "rewound fenced 1-1;lost keyed 61-62;lost log 601-602;");
}

TEST_P(RepairTest, ALostCommitsCursorIsNotTakenForIntact) {
  Populate();
  HoldArchive();
  ASSERT_TRUE(Submit({"", CommitOp{{{"keyed", {{{"", "<lost part>"}}}}},
                                   {{"log", {"c", {.next_lsn = 500}}}}}})
                  .starts_with("stored"));
  ASSERT_OK(engine_->SetCursor("keyed", "later", {}).Wait());
  const uint64_t id = Describe().id;
  LosePower();
  Rot("/data/journal", "<lost part>");
  EXPECT_TRUE(FailsWith(Open(), Reason::kCorrupt, "\"keyed\" LSN 61"));
  EXPECT_TRUE(absl::StrContains(RepairAndOpen(), "lost keyed 61-62;"));
  EXPECT_EQ(Describe().previous_id, id);
}

TEST_P(RepairTest, CommitsAfterAHoleCountAndNoRetryIsStoredTwice) {
  Populate();
  HoldArchive();
  const auto batch = [](int number, bool resent) {
    return Operation{"log",
                     AppendOp{{{"", Body(600 + number)}}},
                     {static_cast<uint64_t>(number), 1, 1, resent}};
  };
  Operation commit{"",
                   CommitOp{{{"log", {{{"", "x"}}}}, {"keyed", {{{"a", "y"}}}}},
                            {{"log", {"c", {.next_lsn = 602}}}}},
                   {9, 1, 1, /*resent=*/true}};
  ASSERT_TRUE(Submit(batch(1, false)).starts_with("stored"));
  ASSERT_TRUE(Submit(commit).starts_with("stored"));
  const std::string records = Must(Records(*engine_));
  const uint64_t id = Describe().id;
  ASSERT_OK(core_->archive().Sync());
  LosePower();
  Rot("/data/journal", Body(601));
  EXPECT_EQ(RepairAndOpen(), "");
  EXPECT_EQ(Describe().id, id);
  EXPECT_EQ(Must(engine_->GetCursor("log", "c").Wait()).next_lsn, 602);
  EXPECT_TRUE(Submit(commit).starts_with("duplicate 602 602"));
  // Its record came back from the archive, but its receipt did not.
  EXPECT_EQ(Submit(batch(1, true)), "sequence_expired 0");
  EXPECT_EQ(Must(Records(*engine_)), records);
  EXPECT_TRUE(Submit(batch(2, false)).starts_with("stored"));
  for (int second = 0; second < 360; ++second) core_->janitor().Step();
  EXPECT_TRUE(Submit(batch(3, true)).starts_with("stored"));
}

TEST_P(RepairTest, ALogWhoseCreationIsLostKeepsItsRecords) {
  HoldArchive();
  ASSERT_OK(engine_->CreateLog("keyed", {.index_keys = true}).Wait());
  ASSERT_OK(engine_->CreateLog("next", {}).Wait());
  Append({{{"", "no key"}}}, "keyed");
  FillKeyed(1, 4);
  LosePower();
  for (const std::string& path : Files("/data/journal")) {
    std::string contents = medium_.Contents(path);
    if (const size_t at = contents.find("keyed"); at != std::string::npos) {
      contents[at] = 'K';
      medium_.SetContents(path, contents);
    }
  }
  EXPECT_EQ(RepairAndOpen(), "rewound log 1-1;rewound next 1-1;");
  EXPECT_EQ(Must(Lsns("recovered-2", {.key = "a"})),
            (std::vector<uint64_t>{2, 4}));
}

TEST_P(RepairTest, EachJournalOrArchiveFileMayBeMissingOrShort) {
  Populate();
  HoldArchive();
  Fill(601, 620);
  const std::set<std::string> lines = Lines(Must(Records(*engine_)));
  LosePower();
  const Image intact = ImageOf(medium_);
  for (const auto& [path, contents] : intact) {
    if (!path.ends_with(".log") && !absl::StrContains(path, "journal-"))
      continue;
    for (const bool missing : {false, true}) {
      SCOPED_TRACE(path + (missing ? " missing" : " short"));
      Image image = intact;
      image[path].resize(pmem::AlignUp(contents.size() / 3, 2048));
      if (image[path].size() >= contents.size()) image[path].resize(100);
      if (missing) image.erase(path);
      PutImage(medium_, image);
      const tools::Report report = Must(Verify(medium_));
      if (!report.damaged()) continue;
      RepairAndOpen();
      ExpectAccounted(lines, report);
      Stop();
    }
  }
}

// Whatever is hit, each record is either read as it was or named as lost.
TEST_P(RepairTest, RandomDamageIsAccountedFor) {
  Populate();
  HoldArchive();
  for (int i = 1; i <= 12; ++i) {
    Fill(600 + i, 600 + i);
    FillKeyed(60 + i, 60 + i);
    if (i == 4) {
      ASSERT_OK(core_->archive().Sync());
      ASSERT_OK(engine_->Trim("log", 340, 0));
    }
  }
  // Rot in the last wave cannot be told from a tear, so that is no record.
  ASSERT_OK(engine_->SetCursor("log", "c", {.next_lsn = 500}).Wait());
  const std::set<std::string> lines = Lines(Must(Records(*engine_)));
  LosePower();
  const Image intact = ImageOf(medium_);
  std::vector<std::string> paths;
  for (const auto& [path, contents] : intact) {
    if (path.ends_with(".log") || absl::StrContains(path, "journal-")) {
      paths.push_back(path);
    }
  }

  std::mt19937_64 random(1);
  int repairs = 0;
  for (int round = 0; round < 400; ++round) {
    SCOPED_TRACE(round);
    Image image = intact;
    for (int hits = 1 + round % 3; hits > 0; --hits) {
      std::string& contents = image[paths[random() % paths.size()]];
      const size_t at =
          contents.find_last_not_of('\0', random() % contents.size());
      if (at == std::string::npos) continue;
      const size_t size = std::min<size_t>(
          random() % 2 == 0 ? 1 : random() % 200, contents.size() - at);
      // The journal's last two entries stay whole.
      if (contents.substr(at - std::min<size_t>(at, 300), 800)
              .find(KeyedBody(72)) != std::string::npos)
        continue;
      for (size_t i = 0; i < size; ++i)
        contents[at + i] = static_cast<char>(random());
    }
    PutImage(medium_, image);
    const tools::Report report = Must(Verify(medium_));
    if (report.damaged()) {
      RepairAndOpen();
      ++repairs;
    } else {
      ASSERT_OK(Open());
    }
    ExpectAccounted(lines, report);
    Stop();
    if (HasFailure()) return;
  }
  EXPECT_GT(repairs, 200);
}

void RepairTest::CrashRepairAtEveryStep() {
  const Image damaged = ImageOf(medium_);
  RepairAndOpen();
  const std::string expected = Must(Records(*engine_));
  const std::string ids = Ids(*engine_);
  int refusals = 0;
  for (int count = 2, crashed = 1; crashed != 0; ++count) {
    SCOPED_TRACE(count);
    pmem::SimulatedMedium medium(GetParam(), count);
    PutImage(medium, damaged);
    const auto repair = [&] {
      return tools::Repair(medium, options_, tuning_).status();
    };
    crashed = CrashAt(medium, count / 2, repair, /*lose_power=*/count % 2 == 0);
    if (crashed != 0) {
      refusals += absl::IsFailedPrecondition(OpenOn(medium, options_).status());
      CrashAt(medium, 1 + count * 13 % 90, repair);
      ASSERT_OK(repair());
    }
    const tools::Report report = Must(Verify(medium));
    ASSERT_FALSE(report.damaged()) << report.findings[0].Describe();
    const auto engine = Must(OpenOn(medium, options_));
    ASSERT_EQ(Must(Records(*engine)), expected);
    ASSERT_EQ(Ids(*engine), ids);
    for (const std::string& path : Files(aside_)) {
      ASSERT_TRUE(medium.Contents(path) == medium_.Contents(path) ||
                  path.ends_with("control"))
          << path;
    }
  }
  EXPECT_GT(refusals, 50);
}

TEST_P(RepairTest, ACrashAtAnyStepOfMendingFilesAndHoles) {
  Populate();
  HoldArchive();
  Fill(601, 603);
  ASSERT_OK(core_->archive().Sync());
  Fill(604, 606);
  FillKeyed(61, 63);
  LosePower();
  Rot("/data/archive", Body(450));
  Rot("/data/journal", Body(602));
  Wipe(Body(606));
  Rot("/data/journal", KeyedBody(62));
  CrashRepairAtEveryStep();
}

TEST_P(RepairTest, ACrashAtAnyStepAfterTheJournalLostItsEnd) {
  Populate();
  HoldArchive();
  Fill(601, 602);
  ASSERT_OK(core_->archive().Sync());
  LosePower();
  Wipe(Body(602));
  Rot("/data/archive", Body(602));
  CrashRepairAtEveryStep();
  EXPECT_EQ(Describe().rewound_to_lsn, 602);
}

TEST_P(RepairTest, ALostJournalIsReplacedFromTheArchiveWithACrashAtAnyStep) {
  Populate();
  std::set<std::string> lines = Lines(Must(Records(*engine_)));
  lines.erase("log 450 " + Body(450));
  Stop();
  Rot("/data/archive", Body(450));
  const tools::LogNames names = {{1, "log"}, {2, "keyed"}};
  EXPECT_TRUE(absl::IsFailedPrecondition(
      tools::ReplaceJournal(medium_, options_, names, tuning_)));
  Image image = ImageOf(medium_);
  std::erase_if(image, [](const auto& file) {
    return file.first.starts_with("/data/journal/");
  });

  for (int count = 2, crashed = 1; crashed != 0; ++count) {
    SCOPED_TRACE(count);
    PutImage(medium_, image);
    const auto repair = [&] {
      now_ += kNanosInSecond;
      FIRMLOG_RETURN_IF_ERROR(
          tools::ReplaceJournal(medium_, options_, names, tuning_));
      return tools::Repair(medium_, options_, tuning_).status();
    };
    crashed =
        CrashAt(medium_, count / 2, repair, /*lose_power=*/count % 2 == 0);
    if (!Open().ok()) {
      ASSERT_TRUE(crashed);
      ASSERT_OK(repair());
      ASSERT_OK(Open());
    }
    // Trimmed records that are still on the disk come back.
    ASSERT_OK(engine_->Trim("log", 330, 0));
    ASSERT_TRUE(Lines(Must(Records(*engine_))) == lines);
    ASSERT_TRUE(StopsAtGap("log", {}, 450, 451));
    ASSERT_EQ(Describe().previous_id, 1);
    ASSERT_EQ(Describe().rewound_to_lsn, 601);
    ASSERT_EQ(Must(Lsns("keyed", {.key = "a"})).size(), 30);
    ASSERT_EQ(Must(engine_->GetLatest("keyed", "b", [](const auto&) {}).Wait()),
              60);
    Stop();
  }
}

TEST_P(RepairTest, AFailedWritebackStopsItWhileTheJournalHasTheRecords) {
  Populate();
  HoldArchive();
  Fill(601, 610);
  LosePower();
  Rot("/data/archive", Body(450));
  const auto repair = [this] {
    return tools::Repair(medium_, options_, tuning_).status();
  };
  EXPECT_EQ(WithFailedWriteback("/data/archive", repair),
            absl::InternalError("simulated writeback error in /data/archive"));

  LosePower();
  ASSERT_OK(repair());
  ASSERT_OK(Open());
  EXPECT_EQ(Must(Lsns("log", {.from_lsn = 601})).size(), 10);
}

TEST_P(RepairTest, WorkFollowsTheJournalsFilesAndNotItsClaimedSize) {
  Populate();
  Stop();
  int reads = 0;
  medium_.SetHook([&reads](auto, const std::string& path) {
    reads += absl::StrContains(path, "/journal-") ? 1 : 0;
    return pmem::SimulatedMedium::Verdict::kProceed;
  });
  EXPECT_FALSE(Must(Verify(medium_)).damaged());
  const int usual = std::exchange(reads, 0);

  ClaimGeometry({1 << 30, 4, 8 << 10});
  EXPECT_TRUE(Must(Verify(medium_)).damaged());
  EXPECT_LE(reads, 2 * usual);
  medium_.SetHook(nullptr);

  const auto largest = Must(engine::GeometryFor(uint64_t{4} << 30));
  ClaimGeometry(largest);
  EXPECT_OK(Verify(medium_));
  ClaimGeometry({8 << 10, largest.file_count + 1, 8 << 10});
  EXPECT_EQ(Verify(medium_).status(),
            absl::DataLossError("/data/journal/control is corrupt: it "
                                "describes no valid journal"));
}

FIRMLOG_ON_BOTH_MEDIA(RepairTest);

}  // namespace
}  // namespace firmlog::test
