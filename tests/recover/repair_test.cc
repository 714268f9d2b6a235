// Verify and repair, on the simulated medium.

#include "tests/recover/repair_test.h"

#include <algorithm>
#include <deque>
#include <random>
#include <set>
#include <utility>

#include "absl/strings/match.h"

namespace firmlog::test {
namespace {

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
