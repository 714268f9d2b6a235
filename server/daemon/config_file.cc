#include "server/daemon/config_file.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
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

std::string Unquoted(absl::string_view value) {
  if (value.size() >= 2 && value.front() == '"' && value.back() == '"') {
    value = value.substr(1, value.size() - 2);
  }
  return std::string(value);
}

}  // namespace

absl::StatusOr<std::vector<Assignment>> ReadConfigFile(
    const std::string& path) {
  FIRMLOG_ASSIGN_OR_RETURN(const std::string text, ReadConfigText(path));
  constexpr char kByteOrderMark[] = "\xEF\xBB\xBF";
  std::vector<Assignment> assignments;
  int number = 0;
  for (absl::string_view line :
       absl::StrSplit(absl::StripPrefix(text, kByteOrderMark), '\n')) {
    const std::string where =
        absl::StrFormat("%s, line %d: ", Quote(path), ++number);
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.front() == '#') continue;
    const size_t equals = line.find('=');
    if (equals == absl::string_view::npos) {
      return absl::InvalidArgumentError(where + "expected \"key = value\"");
    }
    const std::string name(absl::StripAsciiWhitespace(line.substr(0, equals)));
    if (std::ranges::count(assignments, name, &Assignment::name) > 0) {
      return absl::InvalidArgumentError(where + Quote(name) + " is set twice");
    }
    assignments.push_back(
        {name, Unquoted(absl::StripAsciiWhitespace(line.substr(equals + 1))),
         where + Quote(name)});
  }
  return assignments;
}

}  // namespace firmlog::server
