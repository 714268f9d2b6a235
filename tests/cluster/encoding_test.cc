#include "server/cluster/encoding.h"

#include <gtest/gtest.h>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "tests/support/status_macros.h"

namespace firmlog::cluster {
namespace {

TEST(EncodingTest, RefusesEntriesThatChangedOrMoved) {
  peer::Envelope sent;
  Enclose({.from = "a",
           .body = replication::Append{.previous = 7, .entries = "entries"}},
          sent);
  peer::Envelope changed = sent;
  changed.mutable_append()->mutable_entries()->back() ^= 1;
  EXPECT_TRUE(absl::IsDataLoss(Extract(changed).status()));
  peer::Envelope moved = sent;
  moved.mutable_append()->set_previous(8);
  EXPECT_TRUE(absl::IsDataLoss(Extract(moved).status()));

  const auto message = Extract(sent);
  ASSERT_OK(message);
  EXPECT_EQ(std::get<replication::Append>(message->body).entries, "entries");
}

// Daemons of different versions share it.
constexpr char kGroupRecordText[] =
    R"({"store_id":"01000000-0000-0000-0000-000000000000","epoch":"2",)"
    R"("leader":"a","members":[{"name":"a","peer_address":"h:1",)"
    R"("client_address":"h:2"}],"in_sync":[{"name":"a",)"
    R"("id":"18446744073709551615"}],"min_in_sync":2})";

// The same, with `field` before the one called `name`.
std::string RecordTextWith(const std::string& field, const std::string& name) {
  std::string text = kGroupRecordText;
  text.insert(text.find('"' + name + '"'), field + ",");
  return text;
}

TEST(EncodingTest, KeepsTheRecordsTextAndRefusesAMalformedOne) {
  const std::string text = kGroupRecordText;
  const replication::GroupRecord record = {.store_id = {1},
                                           .epoch = 2,
                                           .leader = "a",
                                           .members = {{"a", "h:1", "h:2"}},
                                           .in_sync = {{"a", UINT64_MAX}},
                                           .min_in_sync = 2};
  EXPECT_EQ(FormatRecord(record), text);
  EXPECT_EQ(ParseRecord(text).value_or(replication::GroupRecord()), record);

  for (const auto& [from, to] :
       std::vector<std::pair<std::string, std::string>>{
           {"{", ""},
           {R"("epoch":"2")", R"("epoch":"two")"},
           {"store_id", "store"},
           {"01000000", "1"},
           {R"("min_in_sync":2)", R"("min_in_sync":0)"},
           {R"("a","id")", R"("b","id")"}}) {
    EXPECT_FALSE(ParseRecord(absl::StrReplaceAll(text, {{from, to}})).ok())
        << from;
  }
}

TEST(EncodingTest, IgnoresFieldsOfTheRecordThatItDoesNotKnow) {
  for (const std::string& text :
       {RecordTextWith(R"("era":{"names":["x"]})", "epoch"),
        RecordTextWith(R"("zone":"x")", "peer_address"),
        RecordTextWith(R"("required_version":0)", "epoch")}) {
    const auto record = ParseRecord(text);
    ASSERT_OK(record);
    EXPECT_EQ(FormatRecord(*record), kGroupRecordText) << text;
  }
}

TEST(EncodingTest, RefusesARecordThatNeedsANewerDaemon) {
  const absl::Status status =
      ParseRecord(RecordTextWith(R"("required_version":3,"era":3)", "epoch"))
          .status();
  EXPECT_TRUE(absl::IsFailedPrecondition(status)) << status;
  EXPECT_TRUE(absl::StrContains(status.message(), "required_version is 3"))
      << status;
}

}  // namespace
}  // namespace firmlog::cluster
