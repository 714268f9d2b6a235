// firmlogd's flags and config file, and the starts that it refuses.

#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "pmem/file_header.h"
#include "pmem/medium.h"
#include "tests/server/rpc.h"

namespace firmlog::test {
namespace {

namespace fs = std::filesystem;

constexpr int kFailure = 1;
constexpr int kUsage = 2;
constexpr int kDamaged = 3;

void Overwrite(const fs::path& path, size_t offset, const std::string& bytes) {
  std::fstream(path).seekp(offset) << bytes;
}

// A hash of each file under `directory`, and 0 for whatever else is there.
std::map<std::string, size_t> SnapshotOf(const std::string& directory) {
  std::map<std::string, size_t> files;
  for (const auto& entry : fs::recursive_directory_iterator(directory)) {
    files[entry.path()] = entry.is_regular_file()
                              ? std::hash<std::string>()(ContentsOf(entry))
                              : 0;
  }
  return files;
}

class StartTest : public testing::Test {
 protected:
  void ExpectRefusal(const Flags& flags, int exit_code,
                     const std::string& cause, ProcessOptions options = {}) {
    SCOPED_TRACE(cause);
    const auto before = SnapshotOf(daemon_.dir().path());
    const ProcessResult result =
        Process(daemon_.Command(flags), std::move(options))
            .Wait(std::chrono::seconds(20));
    EXPECT_EQ(result.exit_code, exit_code);
    EXPECT_NE(result.err.find(cause), std::string::npos) << result.err;
    EXPECT_EQ(result.out, "");
    EXPECT_EQ(SnapshotOf(daemon_.dir().path()), before);
  }

  void MakeStore() {
    daemon_.Start();
    Rpc(daemon_.address()).Create("log");
    ASSERT_EQ(daemon_.Stop(), 0);
  }

  std::string WriteConfig(const std::string& text) {
    const std::string path = daemon_.dir() / "firmlogd.conf";
    std::ofstream(path) << text;
    return "--config=" + path;
  }

  TestDaemon daemon_{{.start = false}};
};

TEST_F(StartTest, HelpAndVersionGoToStandardOutput) {
  const ProcessResult help = RunProcess({BinaryPath("firmlogd"), "--help"});
  EXPECT_EQ(help.exit_code, 0);
  for (const char* flag :
       {"--data", "--journal ", "--journal-size", "--medium", "--listen",
        "--socket ", "--socket-group", "--spin", "--latency-cpu", "--config"}) {
    EXPECT_NE(help.out.find(flag), std::string::npos) << flag;
  }
  EXPECT_EQ(RunProcess({BinaryPath("firmlogd"), "--version"}).out,
            "firmlogd " FIRMLOG_VERSION "\n");
  const ProcessResult bare = RunProcess({BinaryPath("firmlogd")});
  EXPECT_EQ(bare.exit_code, kUsage);
  EXPECT_NE(bare.err.find("--data DIR is required"), std::string::npos);
}

TEST_F(StartTest, SaysItsMediumAndWhatThatSurvives) {
  daemon_.Start();
  EXPECT_TRUE(daemon_.process().WaitForErr(
      "warning medium emulated: an acknowledged record survives process "
      "crash"));
}

TEST_F(StartTest, WarnsOfADataDirectoryInMemory) {
  const auto medium = Must(pmem::OpenMedium(pmem::MediumKind::kBlock, "/"));
  if (!medium->DoubtAbout(daemon_.dir().path()).empty() ||
      medium->DoubtAbout("/dev/shm").empty()) {
    GTEST_SKIP() << "it needs one directory on a disk, and one in memory";
  }
  const TempDir memory("/dev/shm");
  Process process(daemon_.Command({"--medium=block", "--data", memory.path(),
                                   "--journal", daemon_.dir() / "journal"}));
  EXPECT_TRUE(process.WaitForErr(
      "warning medium block: an acknowledged record survives process crash; "
      "the filesystem of " +
      memory.path() + " is in memory"))
      << process.err();
}

TEST_F(StartTest, BadFlags) {
  ExpectRefusal({"--colour"}, kUsage, "unknown flag \"--colour\"");
  ExpectRefusal({"--\033[2J"}, kUsage, "unknown flag \"--\\");
  ExpectRefusal({"stray"}, kUsage, "unexpected argument \"stray\"");
  ExpectRefusal({"--spin"}, kUsage, "--spin needs a value");
  ExpectRefusal({"--data="}, kUsage, "--data: the value is empty");
  ExpectRefusal({"--medium=tape"}, kUsage, "--medium: \"tape\" is not");
  ExpectRefusal({"--journal-size=big"}, kUsage, "--journal-size: ");
  ExpectRefusal({"--journal-size=1MiB"}, kUsage, "from 16MiB to 4GiB");
  ExpectRefusal({"--listen=7420"}, kUsage, "is not HOST:PORT");
  ExpectRefusal({"--listen=127.0.0.1:65536"}, kUsage, "is not HOST:PORT");
  ExpectRefusal({"--socket", daemon_.dir() / std::string(108, 's')}, kUsage,
                "the limit for a socket's path is 107");
  ExpectRefusal({"--socket=off", "--listen=off"}, kUsage, "both be off");
  ExpectRefusal({"--socket-group=no-such"}, kUsage, "no group \"no-such\"");
  ExpectRefusal({"--spin=2s"}, kUsage, "over the limit of 1s");
  ExpectRefusal({"--latency-cpu=99999"}, kUsage, "not the number of a CPU");
}

TEST_F(StartTest, ConfigFilesReadTheSameHoweverTheyWereSaved) {
  for (const char* text :
       {"medium=block\njournal-size=20MiB\nlisten=off",
        "\xEF\xBB\xBFmedium = block\r\n\r\n# A\r\njournal-size = 20MiB\r\n",
        "\t medium \t=  \"block\"  \n  # spin = no\n journal-size = 20 MiB "
        "\n"}) {
    SCOPED_TRACE(text);
    const TempDir dir;
    Process process({BinaryPath("firmlogd"), "--listen", daemon_.address(),
                     WriteConfig(text), "--data", dir.path(), "--socket=off",
                     "--metrics=off"});
    ASSERT_TRUE(process.WaitForErr(" ready\n")) << process.err();
    const auto info = Must(Rpc(daemon_.address()).Call(&Stub::GetInfo, ""));
    EXPECT_EQ(info.medium(), "block");
    EXPECT_EQ(info.journal_bytes(), 20 * kMiB);
  }
}

TEST_F(StartTest, BadConfigFiles) {
  ExpectRefusal({WriteConfig("# A\r\n\r\ncolour = red\r\n")}, kUsage,
                "firmlogd.conf\", line 3: \"colour\": there is no such");
  ExpectRefusal({WriteConfig("spin = 1us\nmedium = tape")}, kUsage,
                "line 2: \"medium\": \"tape\" is not");
  ExpectRefusal({WriteConfig("spin 1us")}, kUsage, "line 1: expected");
  ExpectRefusal({WriteConfig("spin=1us\nspin=2us")}, kUsage,
                "line 2: \"spin\" is set twice");
  ExpectRefusal({WriteConfig(std::string("\xFF\xFEs\0", 4))}, kUsage, "UTF-8");
  ExpectRefusal({WriteConfig(std::string(70'000, '#'))}, kUsage, "64KiB");
  ExpectRefusal({"--config", daemon_.dir() / "absent"}, kUsage, "No such file");
  ExpectRefusal({"--config", daemon_.dir().path()}, kUsage, "Is a directory");
}

TEST_F(StartTest, ATakenPortOrSocket) {
  const TestDaemon other;
  ExpectRefusal({"--listen", other.address()}, kFailure,
                other.address() + "\": Address already in use");
  ExpectRefusal({"--socket", other.socket_path()}, kFailure,
                "another firmlogd is using it");
  EXPECT_OK(Rpc(other.unix_address()).Call(&Stub::GetInfo, ""));

  std::ofstream(daemon_.socket_path()) << "precious";
  ExpectRefusal({}, kFailure, "it exists and is not a socket");
}

TEST_F(StartTest, ASecondDaemonOnTheStore) {
  MakeStore();
  daemon_.Start();
  ExpectRefusal({"--listen=127.0.0.1:0", "--socket", daemon_.dir() / "second"},
                kFailure, "in use by another firmlog process");
  EXPECT_OK(Rpc(daemon_.unix_address()).Append("log", {"still served"}));
}

TEST_F(StartTest, ANewerFormat) {
  MakeStore();
  Overwrite(daemon_.data_dir() + "/store", offsetof(pmem::FileHeader, version),
            std::string(1, pmem::kFormatVersion + 1));
  ExpectRefusal({}, kFailure, "newer than this firmlog's");
}

TEST_F(StartTest, AMissingJournal) {
  MakeStore();
  fs::rename(daemon_.data_dir() + "/journal", daemon_.dir() / "moved");
  ExpectRefusal({}, kFailure, "journal of the store");

  Process moved(daemon_.Command({"--journal", daemon_.dir() / "moved"}));
  ASSERT_TRUE(moved.WaitForErr(" ready\n")) << moved.err();
  EXPECT_EQ(Rpc(daemon_.address()).NextLsn("log"), 1);
}

TEST_F(StartTest, TheJournalMayBeInTheDataDirectoryByAnyPath) {
  const std::string data = daemon_.data_dir();
  const std::string link = daemon_.dir() / "link";
  fs::create_directory_symlink(data, link);
  // The first start makes the store.
  for (const std::string& journal : {data + "/", link, data}) {
    Process process(daemon_.Command({"--journal", journal}));
    ASSERT_TRUE(process.WaitForErr(" ready\n")) << process.err();
  }
}

TEST_F(StartTest, AnotherStoresJournal) {
  TestDaemon other;
  ASSERT_EQ(other.Stop(), 0);
  const auto theirs = SnapshotOf(other.data_dir());
  const Flags flags = {"--journal", other.data_dir() + "/journal"};
  ExpectRefusal(flags, kFailure, "belongs to another store");
  MakeStore();
  ExpectRefusal(flags, kFailure, "belongs to another store");
  EXPECT_EQ(SnapshotOf(other.data_dir()), theirs);
}

TEST_F(StartTest, DaxWithoutDax) {
  ExpectRefusal({"--medium=dax"}, kFailure, "dax medium is not available");
}

TEST_F(StartTest, LibpmemsOverrides) {
  for (const char* name : {"PMEM_IS_PMEM_FORCE", "PMEM_NO_FLUSH"}) {
    ExpectRefusal({}, kFailure, name, {.environment = {{name, "1"}}});
  }
}

TEST_F(StartTest, CorruptionHasItsOwnExitCode) {
  daemon_.Start();
  Rpc rpc(daemon_.address());
  rpc.Create("log");
  for (const char* body : {"first", "the victim", "third", "fourth"}) {
    ASSERT_OK(rpc.Append("log", {body}));
  }
  daemon_.Kill();
  // A refused start would clear these away.
  fs::remove(daemon_.socket_path());
  fs::remove(daemon_.socket_path() + ".lock");
  const std::string journal = daemon_.data_dir() + "/journal/journal-000";
  const size_t offset = ContentsOf(journal).find("the victim");
  ASSERT_NE(offset, std::string::npos);
  Overwrite(journal, offset, "THE");
  ExpectRefusal({}, kDamaged, "corrupt: log \"log\" LSN 2,");
}

TEST_F(StartTest, ADamagedArchiveStopsOnlyTheReadsThatMeetIt) {
  daemon_.Start();
  Rpc writer(daemon_.address());
  writer.Create("log");
  ASSERT_OK(writer.Append("log", {"first", "the victim"}));
  ASSERT_OK(writer.Append("log", Bodies(100, std::string(1000, 'x'))));
  ASSERT_EQ(daemon_.Stop(), 0);
  const fs::path archive =
      *fs::directory_iterator(daemon_.data_dir() + "/archive");
  const size_t offset = ContentsOf(archive).find("the victim");
  ASSERT_NE(offset, std::string::npos);
  Overwrite(archive, offset, "THE");

  daemon_.Start();
  Rpc rpc(daemon_.address());
  const absl::Status damage = rpc.Read("log: 'log'").status();
  ASSERT_TRUE(FailsWith(damage, Reason::kCorrupt, "log \"log\" LSN 2:"));
  EXPECT_TRUE(daemon_.process().WaitForErr(std::string(damage.message())));
  const ErrorDetail range = DetailOf(damage);
  EXPECT_EQ(range.actual, 2);
  EXPECT_EQ(Must(rpc.Append("log", {"last"})).first_lsn(), 103);
  const std::string rest = "from_lsn: " + std::to_string(range.actual_end);
  EXPECT_EQ(Must(rpc.Read("log: 'log' " + rest)).size(),
            104 - range.actual_end);
}

TEST_F(StartTest, TakesOverADeadDaemonsSocket) {
  daemon_.Start();
  daemon_.Restart();
  EXPECT_OK(Rpc(daemon_.unix_address()).Call(&Stub::GetInfo, ""));
}

TEST_F(StartTest, TheSocketMayBeInANewStoresDirectory) {
  const std::string socket = daemon_.data_dir() + "/socket";
  // The second start finds the socket that the first was killed with.
  for (const char* log : {"first", "second"}) {
    Process process(daemon_.Command({"--socket", socket, "--listen=off"}));
    ASSERT_TRUE(process.WaitForErr(" ready\n")) << process.err();
    EXPECT_EQ(Rpc("unix:" + socket).Create(log).name(), log);
  }
}

TEST_F(StartTest, GivesTheSocketToItsGroup) {
  const gid_t group = geteuid() == 0 ? 54321 : getegid();
  const TestDaemon daemon({.flags = {"--socket-group", std::to_string(group)}});
  struct stat info = {};
  ASSERT_EQ(stat(daemon.socket_path().c_str(), &info), 0);
  EXPECT_EQ(info.st_gid, group);
  EXPECT_EQ(info.st_mode & 07777, 0660);
}

TEST_F(StartTest, LatencyModePinsOneThread) {
  const int cpu = sched_getcpu();
  TestDaemon daemon({.flags = {"--latency-cpu", std::to_string(cpu)}});
  Rpc(daemon.address()).Create("log");
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
  int pinned = 0;
  for (const auto& task : fs::directory_iterator(
           "/proc/" + std::to_string(daemon.process().pid()) + "/task")) {
    const std::string line =
        "Cpus_allowed_list:\t" + std::to_string(cpu) + "\n";
    if (ContentsOf(task.path() / "status").find(line) != std::string::npos) {
      ++pinned;
    }
  }
  EXPECT_EQ(pinned, CPU_COUNT(&allowed) > 1 ? 1 : daemon.CountThreads());
  EXPECT_EQ(daemon.Stop(), 0);
}

}  // namespace
}  // namespace firmlog::test
