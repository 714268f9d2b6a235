#include "firmlog/names.h"

#include "firmlog/limits.h"
#include "gtest/gtest.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {
namespace {

TEST(NamesTest, AcceptsTheWholeAlphabetUpToTheLimit) {
  for (const auto check : {CheckLogName, CheckCursorName, CheckProducerName}) {
    EXPECT_OK(check("a"));
    EXPECT_OK(check("_Az09.-:"));
    EXPECT_OK(check(std::string(kMaxNameBytes, '7')));
    EXPECT_TRUE(FailsWith(check(std::string(kMaxNameBytes + 1, '7')),
                          Reason::kInvalidArgument, "129 bytes"));
  }
}

TEST(NamesTest, RefusesWhatCouldPassForAPathOrAFlag) {
  for (const char* name : {"", ".", "..", "../x", "a/b", "-f", "a b", "a\n",
                           "caf\xc3\xa9", "~a"}) {
    EXPECT_TRUE(
        FailsWith(CheckLogName(name), Reason::kInvalidArgument, Quote(name)));
  }
  EXPECT_FALSE(CheckLogName(std::string_view("a\0b", 3)).ok());
}

TEST(NamesTest, OnlyAProducerMayBeTemporary) {
  EXPECT_OK(CheckProducerName("~a"));
  EXPECT_FALSE(CheckProducerName("~").ok());
  EXPECT_FALSE(CheckProducerName("~~a").ok());
  EXPECT_FALSE(CheckProducerName("~" + std::string(kMaxNameBytes, 'a')).ok());
  EXPECT_FALSE(CheckCursorName("~a").ok());
}

TEST(NamesTest, QuoteIsShortPrintableAscii) {
  EXPECT_EQ(Quote("a\"\n\x1b[\xff"), R"("a\"\n\x1b[\xff")");
  EXPECT_EQ(Quote(std::string(1000, 'x')),
            '"' + std::string(kMaxNameBytes, 'x') + "...\"");
}

}  // namespace
}  // namespace firmlog::test
