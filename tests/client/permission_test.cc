// Clients that run as another user than the daemon.

#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "tests/client/client_fixture.h"

namespace firmlog::test {
namespace {

TEST(SocketPermissionTest, AMemberAppendsAndAnyoneElseIsToldTheGroup) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can run as another user";
  const std::string group = getgrgid(1)->gr_name;
  const TestDaemon daemon({.flags = {"--socket-group=" + group}});
  ASSERT_OK(Must(Client::Connect(daemon.address()))->CreateLog("log"));
  // The build directory may be out of that user's reach.
  const std::string program = daemon.dir() / "firmlog";
  std::filesystem::copy_file(BinaryPath("firmlog"), program);
  ASSERT_EQ(chmod(program.c_str(), 0755), 0);
  ASSERT_EQ(chmod(daemon.dir().path().c_str(), 0755), 0);

  int lsn = 0;
  for (const std::string& address :
       {daemon.ring_address(), daemon.unix_address()}) {
    const auto append_as = [&](const std::string& groups) {
      return RunProcess({"setpriv", "--reuid=54321", "--regid=54321", groups,
                         program, "--server", address, "append", "log", "a"});
    };
    const ProcessResult outsider = append_as("--clear-groups");
    EXPECT_EQ(outsider.exit_code, 1);
    for (const std::string& text :
         {daemon.socket_path(), "group \"" + group + "\""}) {
      EXPECT_NE(outsider.err.find(text), std::string::npos) << outsider.err;
    }
    const ProcessResult member = append_as("--groups=" + group);
    EXPECT_EQ(member.out, std::to_string(++lsn) + "\n") << member.err;
  }
}

}  // namespace
}  // namespace firmlog::test
