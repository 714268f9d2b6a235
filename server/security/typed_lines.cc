#include "server/security/typed_lines.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/utf8.h"

namespace firmlog::security {
namespace {

const char* ProblemWithLine(absl::string_view line) {
  if (!IsUtf8({line.data(), line.size()}))
    return "it is not UTF-8; save the file as that";
  if (std::ranges::any_of(
          line, [](char c) { return c != '\t' && absl::ascii_iscntrl(c); })) {
    return "it has a control character";
  }
  if (StartsAComment(line)) return "a comment starts with #";
  if (line.front() == '[') return "the file has no [sections]";
  return nullptr;
}

}  // namespace

absl::StatusOr<std::vector<TypedLine>> SplitTypedLines(
    const std::string& text) {
  if (text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError("it has NUL bytes; save it as UTF-8");
  }
  const std::string plain =
      absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<TypedLine> lines;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(plain, '\n')) {
    ++number;
    line = WithoutBlanks(line);
    if (line.empty() || line.front() == '#') continue;
    if (const char* const problem = ProblemWithLine(line)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("line %d: %s", number, problem));
    }
    lines.push_back({number, std::string(line)});
  }
  return lines;
}

absl::string_view WithoutBlanks(absl::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    text = absl::StripAsciiWhitespace(text);
    for (const char* blank : {"\u00A0", "\u200B", "\u202F", "\uFEFF"}) {
      text = absl::StripSuffix(absl::StripPrefix(text, blank), blank);
    }
  }
  return text;
}

std::vector<std::string> TypedWords(absl::string_view text) {
  return absl::StrSplit(
      absl::StrReplaceAll(
          text,
          {{"\u00A0", " "}, {"\u202F", " "}, {"\u200B", ""}, {"\uFEFF", ""}}),
      absl::ByAnyChar(" \t"), absl::SkipEmpty());
}

bool StartsAComment(absl::string_view word) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{"#", ";", "//", "/*"},
      [word](const char* mark) { return absl::StartsWith(word, mark); });
}

bool HasTypography(absl::string_view text) {
  // U+2000 to U+203F, the minus sign, and angle quotes.
  return std::ranges::any_of(
      std::initializer_list<const char*>{"\xE2\x80", "\u2212", "\u00AB",
                                         "\u00BB"},
      [text](const char* mark) { return absl::StrContains(text, mark); });
}

}  // namespace firmlog::security
