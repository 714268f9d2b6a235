#include "server/daemon/config_file.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::server {
namespace {

constexpr size_t kMaxConfigBytes = size_t{64} << 10;

absl::StatusOr<std::string> ReadConfigText(const std::string& path) {
  const auto close = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> file(
      std::fopen(path.c_str(), "re"));
  std::string text(kMaxConfigBytes + 1, '\0');
  if (file) text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  const char* problem = nullptr;
  if (!file || std::ferror(file.get()) != 0) {
    problem = std::strerror(errno);
  } else if (text.size() > kMaxConfigBytes) {
    problem = "it is over the limit of 64KiB";
  } else if (text.find('\0') != std::string::npos) {
    problem = "it has NUL bytes; save it as UTF-8";
  } else {
    return text;
  }
  return absl::InvalidArgumentError(absl::StrFormat(
      "cannot read the config file %s: %s", Quote(path), problem));
}

// Web pages and word processors leave no-break and zero-width spaces, and
// joined files have a byte-order mark in the middle.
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

// A stray quote or comment would otherwise become part of a path.
absl::StatusOr<std::string> ParseConfigValue(absl::string_view value) {
  for (const char* quote : {"\"", "'"}) {
    absl::string_view inside = value;
    if (absl::ConsumePrefix(&inside, quote) &&
        absl::ConsumeSuffix(&inside, quote) &&
        !absl::StrContains(inside, quote)) {
      return std::string(inside);
    }
  }
  const std::string text(value);
  if (text.starts_with('#') || absl::StrContains(text, " #") ||
      absl::StrContains(text, "\t#")) {
    return absl::InvalidArgumentError(
        "put a comment on a line of its own, or quote a value that has a #");
  }
  for (const char* quote : {"\"", "'", "\u201C", "\u201D", "\u2018"}) {
    if (text.starts_with(quote) || text.ends_with(quote)) {
      return absl::InvalidArgumentError(
          "quotes must be a straight pair, around the whole value");
    }
  }
  return text;
}

}  // namespace

absl::StatusOr<std::vector<Assignment>> ReadConfigFile(
    const std::string& path) {
  FIRMLOG_ASSIGN_OR_RETURN(std::string text, ReadConfigText(path));
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  std::vector<Assignment> assignments;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::string where =
        absl::StrFormat("%s, line %d: ", Quote(path), ++number);
    line = WithoutBlanks(line);
    if (line.empty() || line.front() == '#') continue;
    const size_t equals = line.find('=');
    if (equals == absl::string_view::npos) {
      return absl::InvalidArgumentError(where + "expected \"key = value\"");
    }
    const std::string name(WithoutBlanks(line.substr(0, equals)));
    const std::string origin = where + Quote(name);
    if (std::ranges::count(assignments, name, &Assignment::name) > 0) {
      return absl::InvalidArgumentError(origin + " is set twice");
    }
    const auto value = ParseConfigValue(WithoutBlanks(line.substr(equals + 1)));
    if (!value.ok()) {
      return absl::InvalidArgumentError(
          absl::StrFormat("%s: %s", origin, value.status().message()));
    }
    assignments.push_back({name, *value, origin});
  }
  return assignments;
}

}  // namespace firmlog::server
