// What needs no daemon: help, and bad command lines.

#include <map>

#include "tests/cli/cli_fixture.h"

namespace firmlog::test {
namespace {

class CliUsageTest : public testing::Test {
 protected:
  ReservedPort nobody_;
  Shell sh_{nobody_.address()};
};

TEST_F(CliUsageTest, HelpAndVersionWorkAtEveryLevel) {
  EXPECT_EQ(sh_.Out("firmlog --version"), "firmlog " FIRMLOG_VERSION "\n");
  EXPECT_EQ(sh_.Out("firmlog read --version"), "firmlog " FIRMLOG_VERSION "\n");
  EXPECT_NE(sh_.Out("firmlog --help").find("Exit status"), std::string::npos);
  const std::string help = sh_.Out("firmlog cursor set --help");
  for (const char* text : {"firmlog cursor set", "--no-hold", "--server"}) {
    EXPECT_NE(help.find(text), std::string::npos) << help;
  }
}

TEST_F(CliUsageTest, ABadCommandLineNamesItsFault) {
  const std::map<std::string, std::string> complaints = {
      {"", "a command is required"},
      {"raed log", "no command \"raed\""},
      {"cursor", "firmlog cursor --help"},
      {"read", "LOG is required"},
      {"describe log list", "unexpected argument \"list\""},
      {"read log --form 3", "no option \"--form\""},
      {"read log --from -1", "bad number \"-1\""},
      {"read log --from 0x10", "bad number \"0x10\""},
      {"read log --from 18446744073709551616", "bad number"},
      {"read log --from 1 --from 2", "--from"},
      {"read log --from 1 --cursor c", "only one of"},
      {"read log --since 01/02/2026", "day and month"},
      {"read log --since 1h --until 2h", "is before --since"},
      {"read log --key ''", "--key: it is empty"},
      {"read log --key= --follow", "--key: it is empty"},
      {"create ../x", "bad log name \"../x\""},
      {"create $'a\\e[2J'", "\"a\\x1b[2J\""},
      {"create log --max-size 10m", "MiB for powers of 1024"},
      {"create log --keep 30", "without a unit"},
      {"create log --when-full drop", "neither drop-oldest nor refuse"},
      {"update log", "name a setting"},
      {"update log --protected --no-protected", "excludes"},
      {"update log --protected=false", "protected"},
      {"trim log", "--before is required"},
      {"append log --expect-next 0 a", "from 1"},
      {"append log --expect-key-lsn 1 a", "needs --key"},
      {"append log --header oops a", "NAME=VALUE"},
      {"append log --header =v a", "header name"},
      {"append log --writer-time 15:04 a", "needs its date"},
      {"append log --producer ''", "bad producer name"},
      {"cursor set log c soon", "not a number, oldest or end"},
      {"queue create log", "QUEUE is required"},
      {"queue create log 'a b'", "bad queue name"},
      {"queue create log q --lease 30", "without a unit"},
      {"queue create log q --max-attempts 3", "needs --dead-letters"},
      {"queue create log q --max-pending 4294967297", "bad number"},
      {"queue create log q --from 1 --only-new", "only one of"},
      {"queue update log q", "name a setting"},
      {"queue update log q --dead-letters ''", "bad log name"},
      {"queue update log q --dead-letters d --no-dead-letters", "excludes"},
      {"work log q", "name a command"},
      {"work log q --jobs 0 -- cat", "from 1 to 1000"},
      {"work log q --output log -- cat", "another log"},
      {"bench --size 2MiB", "the limit is 1MiB"},
      {"bench --size 1MiB --batch 4", "limit"},
      {"bench --writers 0", "from 1 to 256"},
      {"append log \u2014key k v", "long dash"},
      {"append log -\u2013key k v", "long dash"},
      {"tail log \u2212f", "long dash"},
      {"read log --since \u221215m", "long dash"},
      {"append log \u201chello world\u201d", "curly quote"},
      {"append log --key \u2018k\u2019 v", "curly quote"},
      {"append log --header a=\u201cb\u201d v", "curly quote"},
      {"append log v\u00a0--key k", "no-break space"},
      {"append log --key\u00a0k v", "no-break space"},
      {"append log --key $'k\\r' v", "carriage return"},
      {"append log --key --json v", "where a value belongs"},
      {"append log --key -- a b", "where a value belongs"},
      {"read log --key -f", "where a value belongs"},
      {"append log -", "does not mean standard input"},
      {"append log --header 'a = b' v", "space beside its name"},
      {"append log --long-lines drop", "not fail, cut or skip"},
      {"--server a:1 info --server b:1", "given twice"},
      {"--timeout 1s cursor --timeout 2s list log", "given twice"},
      {"read log --limit 1,000", "digits only"},
      {"create log --max-size '1 000'", "without separators"},
      {"create log --forget-keys", "needs --index-keys"},
      {"read log --since '15:04 utc'", "its date and its zone"},
      {"backup '~/copy'", "not expanded its ~"},
      {"restore copy --data='$HOME/data'", "not expanded its $"},
      {"backup s3://bucket/copy", "on this host"},
      {"backup $'copy\\r'", "end of a line"},
      {"info --tls-ca=~/ca.pem", "not expanded"},
      {"probe '~'", "not expanded"},
      {"info --timeout 0", "more than 0"},
      {"info --server ''", "--server: it is empty"}};
  for (const auto& [arguments, complaint] : complaints) {
    const ProcessResult result = sh_.Run("firmlog " + arguments);
    EXPECT_TRUE(Exits(result, 2, complaint)) << arguments;
    EXPECT_EQ(result.out, "") << arguments;
  }
}

TEST_F(CliUsageTest, WithNoDaemonACommandNamesTheAddressAndGivesUp) {
  const auto grpc = sh_.Start("firmlog append log");
  const auto ring = sh_.Start("firmlog --timeout 1s --server ring:$PWD/x info");
  EXPECT_TRUE(Exits(grpc->Wait(), 3, nobody_.address()));
  EXPECT_TRUE(Exits(ring->Wait(), 3, "/x"));
}

}  // namespace
}  // namespace firmlog::test
