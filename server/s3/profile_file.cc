#include "server/s3/profile_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "pmem/unique_fd.h"

namespace firmlog::s3 {
namespace {

constexpr size_t kMaxProfileFileBytes = size_t{1} << 20;

absl::Status Unreadable(const std::string& path, const std::string& problem) {
  return absl::InvalidArgumentError(
      absl::StrCat("cannot read ", Quote(path), ": ", problem));
}

absl::StatusOr<std::string> ReadProfileText(const std::string& path) {
  // A pipe must not hold the call up.
  const pmem::UniqueFd file(
      open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file.get() < 0 && (errno == ENOENT || errno == ENOTDIR)) return "";
  std::string text;
  char piece[4096];
  while (text.size() <= kMaxProfileFileBytes) {
    const ssize_t size =
        file.get() < 0 ? -1 : read(file.get(), piece, sizeof piece);
    if (size == 0) return text;
    if (size < 0) {
      const int error = errno;
      return absl::ErrnoToStatus(error, "cannot read " + Quote(path));
    }
    text.append(piece, size);
  }
  return Unreadable(path, "it is over the limit of 1MiB");
}

// A secret may have # or ; in it, but not after a blank.
absl::string_view WithoutComment(absl::string_view line) {
  for (const char* mark : {" #", " ;"}) line = line.substr(0, line.find(mark));
  line = absl::StripAsciiWhitespace(line);
  return line.find_first_of("#;") == 0 ? "" : line;
}

std::string ProfileOfHeading(absl::string_view line) {
  line = absl::StripAsciiWhitespace(line.substr(1, line.find(']') - 1));
  return BareValue(absl::StripPrefix(line, "profile "));
}

}  // namespace

std::string BareValue(absl::string_view typed) {
  typed = absl::StripAsciiWhitespace(typed);
  const bool is_quoted = typed.size() >= 2 && typed.front() == typed.back() &&
                         absl::StrContains("\"'", typed.front());
  return std::string(is_quoted ? typed.substr(1, typed.size() - 2) : typed);
}

absl::StatusOr<ProfileSettings> ReadProfileFile(const std::string& path,
                                                const std::string& profile) {
  FIRMLOG_ASSIGN_OR_RETURN(const std::string saved, ReadProfileText(path));
  if (absl::StrContains(saved, '\0')) {
    return Unreadable(path, "it has NUL bytes; save it as UTF-8");
  }
  const std::string text = absl::StrReplaceAll(saved, {{"\r\n", "\n"},
                                                       {"\r", "\n"},
                                                       {"\t", " "},
                                                       {"\u00A0", " "},
                                                       {"\u202F", " "},
                                                       {"\u200B", ""},
                                                       {"\uFEFF", ""}});
  ProfileSettings settings;
  bool is_ours = false;
  // Lines that are indented further belong to a setting such as "s3 =".
  size_t nest_indent = std::string::npos;
  int number = 0;
  for (const absl::string_view whole : absl::StrSplit(text, '\n')) {
    ++number;
    const absl::string_view line = WithoutComment(whole);
    if (line.empty()) continue;
    if (line.front() == '[') {
      is_ours = ProfileOfHeading(line) == profile;
      nest_indent = std::string::npos;
      continue;
    }
    const size_t indent = whole.find_first_not_of(' ');
    if (!is_ours || indent > nest_indent) continue;
    const size_t sign = line.find_first_of("=:");
    if (sign == absl::string_view::npos) {
      return Unreadable(path,
                        absl::StrCat("line ", number, " is not NAME = VALUE"));
    }
    const std::string value = BareValue(line.substr(sign + 1));
    nest_indent = value.empty() ? indent : std::string::npos;
    if (!value.empty()) {
      settings[absl::AsciiStrToLower(BareValue(line.substr(0, sign)))] = value;
    }
  }
  return settings;
}

}  // namespace firmlog::s3
