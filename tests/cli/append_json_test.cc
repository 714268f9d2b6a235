#include <string>
#include <utility>
#include <vector>

#include "firmlog/limits.h"
#include "tests/cli/cli_fixture.h"

namespace firmlog::test {
namespace {

using namespace std::string_literals;

constexpr char kAppendJson[] = "firmlog append log --from-json ";

// A command that prints a log's records, without what the daemon gave them.
std::string WrittenParts(const std::string& log) {
  return "firmlog read " + log +
         R"( --json | sed -E 's/^\{"lsn":[0-9]+,"time":"[^"]*",/{/')";
}

std::string JsonWithBody(const std::string& body) {
  return R"({"key":"k","body":")" + body + "\"}\n";
}

TEST_P(CliTest, AppendTakesBackWhatReadPrints) {
  std::string every_byte;
  for (int byte = 0; byte < 256; ++byte) every_byte += static_cast<char>(byte);
  sh_.Out("firmlog append log", every_byte + "\n\n\xef\xbb\xbf\xe2\x80\xa8\n" +
                                    std::string(kMaxRecordBytes, '\1'));
  sh_.Out(R"(
      firmlog append log --key $'\xff' --header b=1 --header a= \
          --header b=$'\xfe' $'two\nlines' '' '{"body":"x"}' 日本😀
      firmlog append log --key k --writer-time 1678-01-01T00:00:00.000000001Z a
      firmlog append log --writer-time @0 b
      firmlog create copy)");
  EXPECT_EQ(sh_.Out("firmlog read log --json | "
                    "firmlog append copy --from-json --json"),
            R"({"last_lsn":11,"durable":11,"skipped":0,"unknown":0})"
            "\n");
  EXPECT_TRUE(sh_.Out(WrittenParts("copy")) == sh_.Out(WrittenParts("log")));
}

TEST_P(CliTest, AppendTakesJsonAsPeopleWriteIt) {
  sh_.Out(
      kAppendJson,
      "\xef\xbb\xbf"
      R"({ "body": "a\ud83d\ude00", "key": null, "headers": null })"
      "\r\n\r\n \n"
      R"({"headers":{"z":"1","a_base64":"2","z":""},"body":"","log":"x"})"
      "\n"
      R"({"writer_time":"2026-01-31T16:04:05.5+01:00","body_base64":"Yg"})"
      "\n"
      R"({"writer_time":"1677-09-21T00:12:43.145224192Z","body":"\u0000"})");
  EXPECT_EQ(sh_.Out(WrittenParts("log")),
            R"({"body":"a😀","key":"","headers":[]}
{"body":"","key":"","headers":[{"name":"z","value":"1"},{"name":"a_base64","value":"2"},{"name":"z","value":""}]}
{"writer_time":"2026-01-31T15:04:05.500000000Z","body":"b","key":"","headers":[]}
{"writer_time":"1677-09-21T00:12:43.145224192Z","body":"\u0000","key":"","headers":[]}
)");
}

TEST_P(CliTest, TheJsonFlagStillLeavesTheInputAlone) {
  sh_.Out("firmlog append log --json", JsonWithBody("a"));
  EXPECT_EQ(sh_.Out("firmlog read log"), JsonWithBody("a"));
}

TEST_P(CliTest, AppendStopsAtBadJsonAndKeepsTheLinesBefore) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"plain", "bad JSON at byte 1: invalid literal"},
      {R"({"body":"cut sh)", "bad JSON at byte 16: invalid string"},
      {R"({"body":"a"}{"body":"b"})", "bad JSON at byte 13"},
      {"{\"body\":\"\xff\"}", "bad JSON at byte 10: invalid string: ill-"},
      {R"({"body":"\ud83d"})", "bad JSON at byte 16: invalid string: surr"},
      {"{\"body\":\"a\"}\0more"s, "it has a NUL byte"},
      {std::string(100'000, '['), "it is not a JSON object"},
      {R"({"key":"k"})", R"(it needs a "body")"},
      {R"({"body":null})", R"("body" must be a string)"},
      {R"({"body":{"a":1}})", R"("body" must be a string)"},
      {R"({"body":"","key":7})", R"("key" must be a string)"},
      {R"({"body":"","level\u001b":1})", R"("level\x1b" is not a field of)"},
      {R"({"body":"","value":""})", R"("value" is not a field of a record)"},
      {R"({"body":"a","body_base64":"Yg=="})", R"("body" is given twice)"},
      {R"({"body_base64":"*"})", R"("body_base64" is not base64)"},
      {R"({"body":"","headers":["a=b"]})", R"("headers" must be like)"},
      {R"({"body":"","headers":{"a":null}})", R"("a" must be a string)"},
      {R"({"body":"","headers":[{"name":"a"}]})", "a header needs a"},
      {R"({"headers":[{"key":"a"}]})", R"("key" is not a field of a header)"},
      {R"({"body":"","headers":{"é":""}})", "a header name must be printable"},
      {R"({"body":"","writer_time":"15m"})", R"("writer_time" must be like)"},
      {R"({"writer_time":"2300-01-01T00:00:00Z"})",
       R"("writer_time" must be in)"},
      {R"({"body":"","has_nulls":true})", "it came through Kafka"},
  };
  std::string stored;
  for (const auto& [line, problem] : cases) {
    const ProcessResult result =
        sh_.Run(kAppendJson,
                JsonWithBody("a") + "\n" + line + "\n" + JsonWithBody("z"));
    EXPECT_TRUE(Exits(result, 2, "line 3: " + problem));
    EXPECT_TRUE(Exits(result, 2, "1 records durable"));
    EXPECT_TRUE(Exits(result, 2, "0 uncertain; the rest were not written"));
    stored += "a\n";
  }
  EXPECT_EQ(sh_.Out("firmlog read log"), stored);
}

TEST_P(CliTest, JsonArgumentsAreOneBatch) {
  const std::string append = kAppendJson + R"('{"key":"a","body":"1"}' )"s;
  EXPECT_TRUE(Exits(sh_.Run(append + "'{}'"), 2, "record 2: it needs"));
  EXPECT_EQ(sh_.Out(append + R"('{"key":"b","body":"2"}')"), "2\n");
  EXPECT_EQ(sh_.Out("firmlog read log --key b"), "2\n");
}

TEST_P(CliTest, OptionsAddToJsonRecordsButChangeNothing) {
  const std::string append =
      kAppendJson + "--key k --header from=cli --writer-time @0"s;
  sh_.Out(append, R"({"body":"a","headers":{"own":""}})");
  EXPECT_TRUE(Exits(sh_.Run(append, R"({"body":"","key":"other"})"), 2,
                    "line 1: its key is not that of --key"));
  EXPECT_TRUE(Exits(
      sh_.Run(append, R"({"body":"","writer_time":"2026-01-31T15:04:05Z"})"), 2,
      "line 1: its writer_time is not"));
  EXPECT_EQ(sh_.Out(WrittenParts("log")),
            R"({"writer_time":"1970-01-01T00:00:00.000000000Z","body":"a",)"
            R"("key":"k","headers":[{"name":"own","value":""},)"
            R"({"name":"from","value":"cli"}]})"
            "\n");
}

TEST_P(CliTest, AppendCutsOrSkipsALargeJsonRecordIfAsked) {
  const std::string fits(kMaxRecordBytes - 2, 'x');
  const std::string large = JsonWithBody(fits + "é");
  const std::string endless =
      JsonWithBody(std::string(9 * kMaxRecordBytes, 'x'));
  const std::string cut = kAppendJson + "--long-lines cut"s;
  EXPECT_TRUE(Exits(sh_.Run(kAppendJson, large), 2, "line 1: a record has"));
  EXPECT_TRUE(Exits(sh_.Run(cut, large), 0, "it is cut"));
  EXPECT_TRUE(Exits(sh_.Run(cut, endless), 2, "give --long-lines skip"));
  EXPECT_TRUE(Exits(sh_.Run(cut, R"({"body":"","key":")" + fits + "xxx\"}"), 2,
                    "give --long-lines skip"));
  EXPECT_TRUE(Exits(sh_.Run(kAppendJson + "--long-lines skip"s,
                            large + endless + JsonWithBody("z")),
                    0, "line 2: it is longer than the limit for a line"));
  EXPECT_TRUE(sh_.Out("firmlog read log") == fits + "\nz\n");
}

TEST_P(CliTest, AJsonRerunGoesByTheRecordsAndNotTheirText) {
  const std::string append = kAppendJson + "--producer p"s;
  const std::string first = R"({"lsn":1,"body":"a","headers":{"h":"1"}})";
  EXPECT_EQ(sh_.Out(append, first + "\n" + JsonWithBody("b")), "2\n");
  EXPECT_TRUE(Exits(
      sh_.Run(append, R"({"headers":[{"value":"1","name":"h"}],"body":"a"})"
                      "\n\n" +
                          JsonWithBody("b") + JsonWithBody("c")),
      0, "skipped 2 records"));
  EXPECT_EQ(sh_.Out("firmlog read log"), "a\nb\nc\n");

  // Its input stays open, so only the log can show the difference.
  const auto other = sh_.Start(append);
  other->Write(first + "\n" + R"({"key":"other","body":"b"})" + "\n");
  EXPECT_TRUE(Exits(other->Wait(), 5, "they differ from this input's"));
}

TEST_P(CliTest, AQuotaKeepsEveryPartOfTheJsonRecordsThatFit) {
  sh_.Out(R"(
      firmlog create small --max-size 8KiB --when-full refuse
      seq 500 | jq -c '{body: @text, key: @base64, headers: {h: @text},
          writer_time: todate}' | firmlog append log --from-json
      firmlog read log --json >all)");
  EXPECT_TRUE(Exits(sh_.Run("firmlog append small --from-json <all"), 6,
                    "0 uncertain"));
  const std::string kept = sh_.Out(WrittenParts("small"));
  EXPECT_GT(kept.size(), 1000U);
  EXPECT_TRUE(sh_.Out(WrittenParts("log")).starts_with(kept));
}

}  // namespace
}  // namespace firmlog::test
