// The recovery commands and the scrub, with the real daemon and real files.

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/engine/store/replica_file.h"
#include "server/engine/store/store_files.h"
#include "tests/cli/cli_fixture.h"
#include "tests/support/eventually.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {
namespace {

constexpr int kExitDamaged = 8;

// The parameter is the daemon's medium.
class RecoveryTest : public testing::TestWithParam<std::string> {
 protected:
  RecoveryTest() { sh_.Out("firmlog create log"); }

  void AppendLines(int first, int last) {
    sh_.Out(absl::StrCat("seq -f 'record-%g.' ", first, " ", last,
                         " | firmlog append log"));
  }
  std::string Lines(int first, int last) {
    return sh_.Out(absl::StrCat("seq -f 'record-%g.' ", first, " ", last));
  }
  // Changes a byte of that record in the files that match `pattern`.
  void RotRecord(int number, const std::string& pattern) {
    sh_.Out(absl::StrCat(
        "grep -HabFo 'record-", number, ".' ", pattern,
        " | while IFS=: read -r file at _; do printf X | "
        "dd of=\"$file\" bs=1 seek=\"$at\" conv=notrunc status=none; done"));
  }
  double Describe(const std::string& field) {
    return JsonNumber(sh_.Out("firmlog describe log --json"), field);
  }

  TestDaemon daemon_{{.medium = GetParam(), .flags = {"--scrub-every", "1s"}}};
  Shell sh_{daemon_.address()};
  const std::string data_ = daemon_.data_dir();
  const std::string at_data_ = " --data " + data_;
};

// Those that depend on how the journal was written.
class JournalRecoveryTest : public RecoveryTest {};

TEST_P(RecoveryTest, ABackupUnderLoadRestoresToAPrefixThatClientsCanTellApart) {
  const auto writer = sh_.Start(
      "bash -c \"seq -f 'record-%.0f.' 3000000 | firmlog append log --producer "
      "p\"");
  ASSERT_TRUE(Eventually([&] { return Describe("next_lsn") > 1; }));
  const double id = Describe("id");
  sh_.Out("firmlog backup saved");
  const double sure = Describe("next_lsn");
  sh_.Out("firmlog backup saved; firmlog verify --data saved");
  const std::string token = sh_.Out("firmlog fence log");
  writer->Wait();

  const auto tail = sh_.Start("firmlog tail log -n 1 -f");
  ASSERT_TRUE(Eventually([&] { return !tail->out().empty(); }));
  daemon_.Kill();
  sh_.Out("rm -r " + data_ + "; firmlog restore saved" + at_data_);
  daemon_.Start();
  EXPECT_TRUE(Exits(tail->Wait(), 5, "rewound"));

  const auto next = static_cast<int>(Describe("next_lsn"));
  EXPECT_GE(next, sure);
  EXPECT_EQ(Describe("previous_id"), id);
  EXPECT_EQ(Describe("rewound_to_lsn"), next);
  sh_.Out(absl::StrCat("cmp <(firmlog read log) <(seq -f 'record-%.0f.' ",
                       next - 1, ")"));
  EXPECT_EQ(
      JsonNumber(sh_.Out("firmlog producer get log p --json"), "next_sequence"),
      next);
  EXPECT_GT(std::stoull(sh_.Out("firmlog fence log")), std::stoull(token));
  EXPECT_TRUE(Exits(sh_.Run("firmlog backup saved"), 1, "new directory"));
}

TEST_P(RecoveryTest, TheNextBackupCopiesOnlyWhatIsNew) {
  AppendLines(1, 100000);
  const double full =
      JsonNumber(sh_.Out("firmlog backup saved --json"), "copied_bytes");
  EXPECT_GT(full, 2e6);
  AppendLines(100001, 100010);
  EXPECT_LT(JsonNumber(sh_.Out("firmlog backup saved --json --server " +
                               daemon_.ring_address()),
                       "copied_bytes"),
            full / 100);
  EXPECT_EQ(sh_.Out("firmlog dump --data saved log --from 99990"),
            Lines(99990, 100010));
  EXPECT_EQ(sh_.Out("firmlog dump --data saved log --json"),
            sh_.Out("firmlog read log --json"));
  EXPECT_EQ(JsonNumber(sh_.Out("firmlog dump --data saved --json"), "next_lsn"),
            100011);

  RotRecord(7, "saved/archive/*");
  EXPECT_TRUE(
      Exits(sh_.Run("firmlog verify --data saved"), kExitDamaged, "damaged"));
  EXPECT_TRUE(Exits(sh_.Run("firmlog restore saved --data new"), kExitDamaged,
                    "LSN 7:"));
}

TEST_P(RecoveryTest, TheScrubFindsRotAndRepairLeavesAGap) {
  AppendLines(1, 1000);
  sh_.Out("firmlog backup saved");
  ASSERT_EQ(daemon_.Stop(), 0);
  EXPECT_TRUE(
      Exits(sh_.Run("firmlog verify" + at_data_), 0, "intact records: 1000"));
  RotRecord(500, data_ + "/archive/*");
  daemon_.Start();
  ASSERT_TRUE(Eventually([&] {
    return absl::StrContains(daemon_.process().err(), "log \"log\" LSN 500:");
  }));
  ASSERT_EQ(daemon_.Stop(), 0);

  const ProcessResult verified = sh_.Run("firmlog verify" + at_data_);
  EXPECT_EQ(verified.exit_code, kExitDamaged);
  EXPECT_TRUE(verified.out.starts_with("lost: log \"log\" LSN 500: "));
  const ProcessResult dumped = sh_.Run("firmlog dump log" + at_data_);
  EXPECT_TRUE(Exits(dumped, kExitDamaged, "LSN 500"));
  EXPECT_EQ(dumped.out, Lines(1, 499) + Lines(501, 1000));

  EXPECT_EQ(sh_.Out("firmlog repair" + at_data_), verified.out);
  sh_.Out("grep -qF Xecord-500. " + data_ + "/damaged/*/*.log");
  EXPECT_TRUE(sh_.Out("firmlog verify" + at_data_).starts_with("gap: "));
  daemon_.Start();
  const ProcessResult read = sh_.Run("firmlog read log");
  EXPECT_TRUE(Exits(read, kExitDamaged, "a repair left this gap"));
  EXPECT_EQ(read.out, Lines(1, 499));
  AppendLines(1001, 1001);
  EXPECT_EQ(sh_.Out("firmlog read log --from 501"), Lines(501, 1001));
  // The backup has the only copy of that record, and keeps it.
  EXPECT_TRUE(Exits(sh_.Run("firmlog backup saved"), 1, "repaired"));
  sh_.Out("firmlog backup other");
}

TEST_P(JournalRecoveryTest, ADamagedJournalStopsTheDaemonUntilItIsRepaired) {
  // A checkpoint now and then would take the records out of the journal.
  for (int first = 1;; first += 3) {
    for (int i = first; i < first + 3; ++i) AppendLines(i, i);
    daemon_.Kill();
    if (sh_.Run(absl::StrCat("grep -qsF record-", first, ". ", data_,
                             "/archive/*"))
            .exit_code != 0) {
      RotRecord(first + 1, data_ + "/journal/journal-*");
      EXPECT_TRUE(Exits(Process(daemon_.Command()).Wait(), 3, "corrupt"));
      const std::string report = sh_.Out("firmlog repair --json" + at_data_ +
                                         " | grep '\"kind\":\"lost'");
      EXPECT_EQ(JsonNumber(report, "first_lsn"), first + 1);
      EXPECT_EQ(JsonNumber(report, "end_lsn"), first + 2);
      daemon_.Start();
      EXPECT_TRUE(Exits(sh_.Run("firmlog read log"), kExitDamaged, "gap"));
      EXPECT_EQ(sh_.Out("firmlog tail log -n 1"), Lines(first + 2, first + 2));
      return;
    }
    ASSERT_LT(first, 30);
    daemon_.Start();
  }
}

TEST_P(RecoveryTest, TheArchiveOutlivesItsJournalTwice) {
  for (int first = 1; first < 200; first += 100) {
    AppendLines(first, first + 99);
    const auto id = static_cast<uint64_t>(Describe("id"));
    ASSERT_EQ(daemon_.Stop(), 0);
    sh_.Out("rm -r " + data_ + "/journal");
    EXPECT_TRUE(Exits(sh_.Run("firmlog repair" + at_data_), 1, "is missing"));
    EXPECT_TRUE(absl::StrContains(
        sh_.Out(absl::StrCat(
            "firmlog repair --new-journal --journal-size 16MiB --name ", id,
            "=log", at_data_)),
        "rewound: log \"log\""));
    daemon_.Start();
    EXPECT_EQ(Describe("previous_id"), id);
    EXPECT_EQ(sh_.Out("firmlog read log"), Lines(1, first + 99));
  }
}

TEST_P(JournalRecoveryTest, TheJournalIsMovedAndResized) {
  AppendLines(1, 1000);
  daemon_.Kill();
  const std::string fast = daemon_.dir() / "fast";
  sh_.Out("firmlog move-journal --journal-size 32MiB --to " + fast + at_data_);
  EXPECT_TRUE(Exits(Process(daemon_.Command()).Wait(), 1, "is missing"));

  sh_.Out("firmlog move-journal --to " + data_ + "/journal --journal " + fast +
          at_data_);
  EXPECT_TRUE(Exits(Process(daemon_.Command()).Wait(), 1, "32MiB"));
  EXPECT_EQ(sh_.Out("ls " + fast), "");
  sh_.Out("firmlog move-journal --journal-size 16MiB" + at_data_);
  daemon_.Start();
  AppendLines(1001, 1010);
  daemon_.Restart();
  EXPECT_EQ(sh_.Out("firmlog read log"), Lines(1, 1010));
}

TEST_P(RecoveryTest, AMoveKnowsTheStoresOwnDirectoriesByAnyPath) {
  AppendLines(1, 10);
  ASSERT_EQ(daemon_.Stop(), 0);
  const std::string journal = data_ + "/journal";
  const std::string move = "firmlog move-journal --json" + at_data_;
  sh_.Out("ln -s " + journal + " link");
  int mebibytes = 16;
  for (const std::string& path : {journal + "/", std::string("link")}) {
    mebibytes += 4;
    const std::string moved = sh_.Out(absl::StrCat(
        move, " --to ", path, " --journal-size ", mebibytes, "MiB"));
    EXPECT_EQ(JsonNumber(moved, "journal_bytes"), mebibytes << 20);
    EXPECT_TRUE(absl::StrContains(moved, '"' + path + '"')) << moved;
  }

  sh_.Out(move + " --to " + data_ + "/.");
  EXPECT_EQ(sh_.Out("ls " + journal), "");
  sh_.Out(move + " --journal " + data_ + " --to link --journal-size 16MiB");
  daemon_.Start();
  EXPECT_EQ(sh_.Out("firmlog read log"), Lines(1, 10));
}

TEST_P(RecoveryTest, MistakesAreRefusedAndChangeNothing) {
  AppendLines(1, 10);
  for (const char* command :
       {"verify", "dump", "repair", "move-journal --journal-size 32MiB"}) {
    EXPECT_TRUE(Exits(sh_.Run(absl::StrCat("firmlog ", command, at_data_)), 3,
                      "in use"));
    EXPECT_TRUE(
        Exits(sh_.Run(absl::StrCat("firmlog ", command, " --data nowhere")), 4,
              "nowhere"));
    EXPECT_TRUE(Exits(sh_.Run(absl::StrCat("firmlog ", command)), 2, "--data"));
  }
  EXPECT_TRUE(
      Exits(sh_.Run("mkdir mine; touch mine/notes; firmlog backup mine"), 2,
            "neither empty"));
  EXPECT_TRUE(Exits(sh_.Run("firmlog restore mine --data new"), 4,
                    "no finished backup"));
  sh_.Out("firmlog backup saved");
  EXPECT_TRUE(
      Exits(sh_.Run("firmlogd --data saved --listen 127.0.0.1:0 --socket off"),
            1, "is a backup"));
  EXPECT_TRUE(Exits(sh_.Run("firmlog repair --data saved"), 4, "no store"));
  EXPECT_TRUE(
      Exits(sh_.Run("firmlog restore saved --data new --journal-size 1MiB"), 2,
            "16MiB"));
  for (const char* to : {"--data saved/", "--data new --journal ./saved"}) {
    EXPECT_TRUE(Exits(sh_.Run(absl::StrCat("firmlog restore saved ", to)), 1,
                      "into itself"));
  }
  ASSERT_EQ(daemon_.Stop(), 0);
  EXPECT_TRUE(
      Exits(sh_.Run("firmlog restore saved" + at_data_), 1, "holds a store"));
  EXPECT_TRUE(
      Exits(sh_.Run("firmlog dump other" + at_data_), 4, "does not exist"));
  EXPECT_EQ(sh_.Out("ls; ls mine"), "mine\nsaved\nnotes\n");
  EXPECT_EQ(sh_.Out("firmlog dump log" + at_data_), Lines(1, 10));
}

TEST_P(RecoveryTest, AMembersStoreIsReadButNeverRewritten) {
  AppendLines(1, 10);
  sh_.Out("firmlog backup saved");
  ASSERT_EQ(daemon_.Stop(), 0);
  const std::string journal = data_ + "/journal";
  const auto medium = Must(pmem::OpenMedium(pmem::MediumKind::kBlock, data_));
  const pmem::StoreId id =
      Must(engine::StoreFiles::OpenDataDir(*medium, {.data_dir = data_})).id;
  ASSERT_OK(
      engine::ReplicaFile::Create(*medium, journal, id, {.member_id = 1}));
  RotRecord(5, data_ + "/archive/*");
  EXPECT_TRUE(
      Exits(sh_.Run("firmlog verify" + at_data_), kExitDamaged, "damaged"));

  const auto expect_refusals = [&] {
    const std::string sums = "find . " + data_ + " -type f -exec cksum {} +";
    const std::string before = sh_.Out(sums);
    for (const char* command :
         {"repair", "repair --new-journal",
          "repair --new-journal --journal new", "move-journal --to new",
          "move-journal --journal-size 32MiB", "restore saved"}) {
      EXPECT_TRUE(Exits(sh_.Run(absl::StrCat("firmlog ", command, at_data_)), 1,
                        "member of a group"))
          << command;
    }
    EXPECT_EQ(sh_.Out(sums), before);
  };
  expect_refusals();
  sh_.Out("rm " + journal + "/{control,journal-*}");
  expect_refusals();
  EXPECT_TRUE(
      Exits(sh_.Run("firmlog restore saved --data new --journal " + journal), 1,
            "member of a group"));
}

TEST_P(RecoveryTest, TheArchivesDirectoryIsRemovedUnderTheDaemon) {
  AppendLines(1, 30000);
  ASSERT_EQ(daemon_.Stop(), 0);
  daemon_.Start();
  sh_.Out("mv " + data_ + "/archive away");
  AppendLines(30001, 30010);
  ASSERT_EQ(daemon_.Stop(), 0);
  daemon_.Start();
  EXPECT_TRUE(
      Exits(sh_.Run("firmlog read log"), kExitDamaged, "LSNs 1 to 30000:"));
  EXPECT_EQ(sh_.Out("firmlog read log --from 30001"), Lines(30001, 30010));

  ASSERT_EQ(daemon_.Stop(), 0);
  sh_.Out("mv away/* " + data_ + "/archive");
  EXPECT_EQ(sh_.Out("firmlog dump log" + at_data_), Lines(1, 30010));
}

#ifdef FIRMLOG_TEST_BAD_SECTOR
TEST(BadSectorTest, AClientIsToldTheRangeAndABackupIsStillMade) {
  const TempDir marks;
  TestDaemon daemon(
      {.process = {.environment = {{"LD_PRELOAD", FIRMLOG_TEST_BAD_SECTOR},
                                   {"FIRMLOG_BAD_SECTOR", marks / "bad"}}}});
  Shell sh(daemon.address());
  sh.Out("firmlog create log; seq -f '%084g' 1000 | firmlog append log");
  ASSERT_EQ(daemon.Stop(), 0);
  sh.Out("touch " + marks / "bad");
  daemon.Start();
  // Each frame has 100 bytes, and the sixth block holds parts of these.
  constexpr char kLost[] = "LSNs 204 to 245:";
  EXPECT_TRUE(Exits(sh.Run("firmlog read log"), kExitDamaged, kLost));
  EXPECT_EQ(sh.Out("firmlog read log --from 246 | wc -l"), "755\n");
  EXPECT_TRUE(Exits(sh.Run("firmlog backup saved"), kExitDamaged, kLost));
  sh.Out("rm " + marks / "bad");
  EXPECT_EQ(sh.Out("firmlog read log | wc -l"), "1000\n");
}
#endif

INSTANTIATE_TEST_SUITE_P(On, RecoveryTest, testing::Values("block"),
                         [](const auto& test) { return test.param; });
INSTANTIATE_TEST_SUITE_P(On, JournalRecoveryTest,
                         testing::Values("block", "emulated"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace firmlog::test
