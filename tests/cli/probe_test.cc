// firmlog probe, which needs no daemon.

#include <csignal>
#include <string>

#include "tests/cli/cli_fixture.h"

namespace firmlog::test {
namespace {

class CliProbeTest : public testing::Test {
 protected:
  // Probes the new directory `dir`, and returns what `filter` makes of the
  // rows.
  std::string Probe(const std::string& options, const std::string& filter) {
    return sh_.Out(
        "mkdir -p dir && firmlog probe dir --json --size 9MiB --threads 3 "
        "--duration 200ms " +
        options + " | jq -cs '" + filter + "'");
  }

  ReservedPort nobody_;
  Shell sh_{nobody_.address()};
};

TEST_F(CliProbeTest, MeasuresEachCaseOfABlockMedium) {
  EXPECT_EQ(Probe("--medium block",
                  "[.[0].medium, .[0].file_bytes <= 8388608, "
                  "([.[1:][] | .mean_ns > 0] | all), "
                  "[.[] | select(.test == \"barrier\" and .pattern == \"same\")"
                  " | .method], "
                  "[.[] | select(.test == \"bandwidth\" and .threads == 3)"
                  " | .bytes], "
                  "[.[] | select(.test == \"interference\") | .beside][:3]]"),
            R"(["block",true,true,["dsync","fdatasync"],[4096,65536,1048576],)"
            R"(["","sequential-read","random-read"]])"
            "\n");
  EXPECT_EQ(sh_.Out("ls -A dir"), "");
}

TEST_F(CliProbeTest, MeasuresCacheLinesOnAMappedMedium) {
  EXPECT_EQ(Probe("--medium emulated",
                  "[.[0].medium, .[0].survives, .[1].method, .[1].bytes, "
                  "([.[1:][] | .mean_ns > 0] | all), "
                  "[.[] | select(.test == \"bandwidth\" and .bytes == 256)"
                  " | .threads]]"),
            R"(["emulated","process crash","non-temporal",64,true,[1,2,3]])"
            "\n");
  EXPECT_EQ(sh_.Out("ls -A dir"), "");
}

TEST_F(CliProbeTest, LeavesNothingEvenIfKilled) {
  sh_.Out("mkdir dir && echo kept >dir/file");
  const auto probe = sh_.Start("firmlog probe dir --size 4MiB --duration 1h");
  ASSERT_TRUE(probe->WaitForOut("file_bytes"));
  probe->Signal(SIGKILL);
  EXPECT_EQ(probe->Wait().exit_code, 128 + SIGKILL);
  EXPECT_EQ(sh_.Out("ls -A dir && cat dir/file"), "file\nkept\n");
}

TEST_F(CliProbeTest, StopsFillingItsFileWhenTimeIsUp) {
  const std::string report =
      sh_.Out("firmlog probe . --size 16MiB --duration 1ns --json");
  EXPECT_EQ(JsonNumber(report, "file_bytes"), 4 << 20);
}

TEST_F(CliProbeTest, NamesWhatItCannotDo) {
  EXPECT_TRUE(Exits(sh_.Run("firmlog probe absent"), 2, "No such file"));
  EXPECT_TRUE(Exits(sh_.Run("touch f; firmlog probe f"), 2, "not a directory"));
  EXPECT_TRUE(
      Exits(sh_.Run("firmlog probe . --size 1MiB"), 2, "least is 4MiB"));
  EXPECT_TRUE(Exits(sh_.Run("firmlog probe . --medium ssd"), 2, "is not auto"));
  EXPECT_TRUE(
      Exits(sh_.Run("firmlog probe . --size 1000000GiB"), 6, "smaller --size"));
  EXPECT_TRUE(Exits(sh_.Run("ulimit -f 64; firmlog probe . --size 4MiB"), 1,
                    "File too large"));
  EXPECT_TRUE(Exits(sh_.Run("firmlog probe /dev/shm --medium dax"), 1,
                    "the dax medium is not available"));
}

}  // namespace
}  // namespace firmlog::test
