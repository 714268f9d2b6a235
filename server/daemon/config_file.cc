#include "server/daemon/config_file.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/security/typed_lines.h"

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
  } else {
    return text;
  }
  return absl::InvalidArgumentError(absl::StrFormat(
      "cannot read the config file %s: %s", Quote(path), problem));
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
  // A path may start with two slashes.
  const std::vector<std::string> words = security::TypedWords(text);
  if (!words.empty() && std::any_of(words.begin() + (text[0] == '/' ? 1 : 0),
                                    words.end(), security::StartsAComment)) {
    return absl::InvalidArgumentError(
        "put a comment on a line of its own, or quote a value that has #, ; or "
        "//");
  }
  for (const char* quote :
       {"\"", "'", "\u201C", "\u201D", "\u2018", "\u2019"}) {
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
  using security::WithoutBlanks;
  FIRMLOG_ASSIGN_OR_RETURN(const std::string text, ReadConfigText(path));
  const auto lines = security::SplitTypedLines(text);
  if (!lines.ok()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s, %s", Quote(path), lines.status().message()));
  }
  std::vector<Assignment> assignments;
  for (const security::TypedLine& typed : *lines) {
    const std::string where =
        absl::StrFormat("%s, line %d: ", Quote(path), typed.number);
    const absl::string_view line = typed.text;
    const size_t equals = line.find('=');
    if (equals == absl::string_view::npos) {
      return absl::InvalidArgumentError(where + "expected \"key = value\"");
    }
    const std::string name(WithoutBlanks(line.substr(0, equals)));
    const std::string origin = where + Quote(name);
    if (std::ranges::count(assignments, name, &Assignment::name) > 0) {
      return absl::InvalidArgumentError(origin + " is set twice");
    }
    const absl::string_view written = WithoutBlanks(line.substr(equals + 1));
    const auto value = ParseConfigValue(written);
    if (!value.ok()) {
      return absl::InvalidArgumentError(
          absl::StrFormat("%s: %s", origin, value.status().message()));
    }
    assignments.push_back({name, *value, origin, *value == written});
  }
  return assignments;
}

}  // namespace firmlog::server
