#include "server/daemon/typed_path.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "server/security/typed_lines.h"

namespace firmlog::server {
namespace {

constexpr auto kWordsThatAreNoPaths = std::to_array<std::string_view>(
    {"0", "1", "auto", "default", "disable", "disabled", "enabled", "false",
     "nil", "no", "none", "null", "off", "on", "true", "yes"});

bool HasAnyOf(std::string_view name, std::string_view characters) {
  return name.find_first_of(characters) != std::string_view::npos;
}

// `leads` if it is the start of a relative path.
const char* DoubtAboutName(const std::string& name, bool leads) {
  if (name.starts_with('~') || HasAnyOf(name, "$%`{}")) {
    return "~ and variables are not expanded: write the whole path";
  }
  if (leads && HasAnyOf(name, ":")) {
    return "give a plain path, with no unix: or other prefix, and no port";
  }
  if (HasAnyOf(name, "\\")) return "it has a backslash";
  if (HasAnyOf(name, "\"") || name.starts_with('\'') || name.ends_with('\'') ||
      security::HasTypography(name)) {
    return "it has a quote, a long dash or another typographic character";
  }
  if (security::WithoutBlanks(name) != name ||
      std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return "it has a stray space or a control character";
  }
  if (HasAnyOf(name, "<>*;") || name.ends_with(',') ||
      (leads && HasAnyOf(name.substr(0, 1), "-=@[("))) {
    return "it has stray punctuation";
  }
  return nullptr;
}

}  // namespace

absl::Status CheckTypedPath(const std::string& path, bool may_have_spaces) {
  // It may be a key, which no message may quote.
  if (path.find("-----BEGIN") != std::string::npos) {
    return absl::InvalidArgumentError("give a file's path, and not its text");
  }
  std::filesystem::path so_far;
  for (const std::filesystem::path& name : std::filesystem::path(path)) {
    const bool leads = so_far.empty();
    so_far /= name;
    if (std::error_code error; exists(so_far, error) || error) continue;
    const char* doubt = DoubtAboutName(name, leads);
    if (std::ranges::count(kWordsThatAreNoPaths, absl::AsciiStrToLower(path)) >
        0) {
      doubt = "leave the setting out for its default; only socket takes off";
    } else if (doubt == nullptr && !may_have_spaces &&
               security::TypedWords(name.native()).size() > 1) {
      doubt = "put straight quotes around a path that has a space";
    }
    if (doubt == nullptr) continue;
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s does not exist, and looks like a mistake: %s", Quote(path), doubt));
  }
  return absl::OkStatus();
}

}  // namespace firmlog::server
