// Directories and token files, as people give them.

#include "tests/cli/cli_fixture.h"

namespace firmlog::test {
namespace {

TEST(CliPathsTest, NothingIsCopiedIntoAStoreAJournalOrABackup) {
  TestDaemon daemon;
  const Shell sh(daemon.address());
  sh.Out("ln -s " + daemon.data_dir() + R"( live; ln -s live/archive link
         firmlog backup copy; firmlog restore copy --data idle
         find live/ copy idle -type d >before)");
  for (const std::string command :
       {"backup live",
        "backup live/journal",
        "backup live/archive",
        "backup link",
        "backup link/a/b",
        "backup live/new/",
        "backup live/journal/x",
        "backup copy/archive/x",
        "backup link/../x",
        "restore copy --data live/x",
        "restore copy --data copy/x",
        "restore copy --data new --journal link",
        "restore copy --data new --journal live",
        "restore copy --data new --journal new/archive",
        "restore copy --data new/data --journal new",
        "move-journal --data idle --to link",
        "move-journal --data idle --to idle/archive/j",
        "move-journal --data idle --to idle/journal/j",
        "move-journal --data idle --to copy",
        "move-journal --data idle --to ."}) {
    EXPECT_TRUE(Exits(sh.Run("firmlog " + command), 2, ": give ")) << command;
  }
  EXPECT_TRUE(Exits(sh.Run("firmlog backup live/.."), 2, "neither empty"));
  sh.Out("find live/ copy idle -type d | cmp - before; test ! -e new");
  sh.Out("firmlog move-journal --data idle --to idle/fast");
}

TEST(CliPathsTest, ATokenIsTakenAsItIsUsuallySaved) {
  const TempDir dir;
  const Shell setup("");
  setup.Out(
      "echo \"token-sha256:$(printf s3cret | sha256sum | cut -c -64) read *\" "
      ">" +
      dir / "access");
  const TestDaemon daemon({.flags = {"--access=" + dir / "access"}});
  const Shell sh(daemon.address());
  const std::string info = "firmlog info --token-file /dev/stdin";
  for (const char* text : {"s3cret", "\xef\xbb\xbfs3cret\r\n", " s3cret\n\n",
                           "Bearer s3cret\n", "bearer  s3cret"}) {
    EXPECT_TRUE(Exits(sh.Run(info, text), 0, "")) << text;
  }
  sh.Out("FIRMLOG_TOKEN=$'Bearer s3cret\\r' firmlog info");
  EXPECT_EQ(sh.Run(info, "secret").exit_code, 1);
  EXPECT_TRUE(
      Exits(sh.Run("iconv -t UTF-16 | " + info, "s3cret"), 2, "UTF-16"));
  EXPECT_TRUE(Exits(sh.Run(info, "# mine\ns3cret\n"), 2, "several lines"));
  EXPECT_TRUE(Exits(sh.Run(info, "\"s3cret\"\n"), 2, "in quotes"));
  EXPECT_TRUE(Exits(sh.Run(info, "s3cret\u00a0"), 2, "no-break space"));
}

}  // namespace
}  // namespace firmlog::test
