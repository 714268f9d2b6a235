// What a regular expression matches, and that the shortcuts change none of it.

#include "server/engine/match/regex.h"

#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "server/engine/match/literal_finder.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {
namespace {

using engine::LiteralFinder;
using engine::Regex;

bool Greps(const std::string& pattern, std::string_view body,
           bool ignore_case = false) {
  const auto regex = Must(Regex::Of(pattern, ignore_case));
  return regex->MayMatch(body) && regex->Matches(body);
}

std::string PickPiece(std::mt19937& random,
                      const std::vector<std::string>& pieces) {
  return pieces[random() % pieces.size()];
}

std::string RandomPattern(std::mt19937& random, int depth) {
  const auto part = [&] { return RandomPattern(random, depth - 1); };
  switch (depth == 0 ? 0 : random() % 6) {
    case 0:
      return PickPiece(
          random,
          {"a",    "ab",        "K",          "k",      "s",        "sk",
           "Bab",  "\u00e9",    "\u00c9a",    "\u212a", "\\x{17f}", ".",
           "[ab]", "[^a]",      "[kK\u00e9]", "",       "^",        "$",
           "\\b",  "\\x{fffd}", "\\x00",      "\\s"});
    case 1:
      return "(" + part() + "|" + part() + ")";
    case 2:
      return "(" + part() + PickPiece(random, {")?", ")*", ")+", "){2}"});
    case 3:
      return PickPiece(random, {"(?i:", "(?-i:", "("}) + part() + ")";
    default:
      return part() + part();
  }
}

TEST(RegexTest, EachLineOfABodyIsMatchedByItself) {
  EXPECT_TRUE(Greps("^two$", "one\ntwo\nthree"));
  EXPECT_TRUE(Greps("one$", "one\n"));
  EXPECT_TRUE(Greps("^$", ""));
  EXPECT_TRUE(Greps("^$", "one\n\ntwo"));
  EXPECT_FALSE(Greps("^$", "one\n"));
  for (const char* pattern : {"e.t", "e\\st", "e[^x]t", "(?s)e.t", "e\\nt"}) {
    EXPECT_FALSE(Greps(pattern, "one\ntwo")) << pattern;
  }
}

TEST(RegexTest, AByteThatIsNotUtf8IsOneCharacter) {
  EXPECT_TRUE(Greps("caf. failed", "caf\xe9 failed"));
  EXPECT_TRUE(Greps("^a...z$", "a\xed\xa0\x80z"));
  EXPECT_TRUE(Greps("^a.z$", "a\u20acz"));
  EXPECT_TRUE(Greps("a.*z", std::string("a\0\xffz", 4)));
  EXPECT_FALSE(Greps("caf\u00e9", "caf\xe9"));
}

TEST(RegexTest, CaseIsIgnoredOnlyWhenAskedAndThenBeyondAscii) {
  EXPECT_FALSE(Greps("error", "ERROR"));
  EXPECT_TRUE(Greps("error", "ERROR", true));
  EXPECT_TRUE(Greps("\u00e9chec", "\u00c9CHEC", true));
  EXPECT_TRUE(Greps("300 kelvin", "300 \u212aelvin", true));
}

TEST(RegexTest, MostBodiesAreRuledOutWithoutMatching) {
  if (!LiteralFinder::IsSupported()) GTEST_SKIP() << "it needs AVX2";
  for (const char* pattern :
       {"trace=4bf92f", "ERROR|FATAL", "(?i)time ?out",
        "user \\w+ (denied|locked)", "^GET /\u00e9t\u00e9"}) {
    EXPECT_FALSE(Must(Regex::Of(pattern, false))->MayMatch("user ann got in"))
        << pattern;
  }
}

TEST(RegexTest, NoBodyThatMatchesIsRuledOut) {
  std::mt19937 random(1);
  int matches = 0;
  for (int i = 0; i < 4000; ++i) {
    const std::string pattern = RandomPattern(random, 4);
    const auto regex = Must(Regex::Of(pattern, i % 3 == 0));
    for (int j = 0; j < 30; ++j) {
      std::string body(random() % 70, '-');
      for (size_t pieces = random() % 12; pieces-- > 0;) {
        body += PickPiece(random, {"a", "ab", "A", "B", "k", "K", "s", "S", " ",
                                   "\u00e9", "\u00c9", "\u212a", "\u017f",
                                   "\xc3", "\n", std::string(1, '\0')});
      }
      if (!regex->Matches(body)) continue;
      ++matches;
      ASSERT_TRUE(regex->MayMatch(body)) << pattern << " in " << body;
    }
  }
  EXPECT_GT(matches, 10'000);
}

TEST(RegexTest, ALiteralIsFoundWhereverItLies) {
  if (!LiteralFinder::IsSupported()) GTEST_SKIP() << "it needs AVX2";
  std::vector<std::string> literals;
  for (size_t i = 0; i < LiteralFinder::kMaxLiterals; ++i) {
    literals.push_back("id" + std::to_string(i) + std::string(i + 3, 'x'));
    const LiteralFinder finder(literals);
    const std::string upper = absl::AsciiStrToUpper(literals.back());
    for (size_t before = 0; before < 70; ++before) {
      for (const size_t after : {0, 1, 70}) {
        ASSERT_EQ(finder.Find(std::string(before, '-') + upper +
                              std::string(after, '-')),
                  before);
      }
      ASSERT_EQ(finder.Find(std::string(before, '-') + upper.substr(0, 5)),
                std::string_view::npos);
    }
  }
}

}  // namespace
}  // namespace firmlog::test
