#include "firmlog/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"

namespace firmlog {
namespace {

bool MayStartName(char c) {
  return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_';
}

bool MayContinueName(char c) {
  return MayStartName(c) || c == '.' || c == '-' || c == ':';
}

// `stem` is `name` without any prefix that its kind allows.
absl::Status CheckName(std::string_view kind, std::string_view name,
                       std::string_view stem) {
  std::string problem;
  if (stem.empty()) {
    problem = "it is empty";
  } else if (name.size() > kMaxNameBytes) {
    problem = absl::StrFormat("it has %d bytes, and the limit is %d",
                              name.size(), kMaxNameBytes);
  } else if (!std::ranges::all_of(stem, MayContinueName)) {
    problem = "use only ASCII letters, digits and ._-:";
  } else if (!MayStartName(stem.front())) {
    problem = "start with a letter, a digit or _";
  } else {
    return absl::OkStatus();
  }
  return Refusal(
      Reason::kInvalidArgument,
      absl::StrFormat("bad %s name %s: %s", kind, Quote(name), problem));
}

}  // namespace

absl::Status CheckLogName(std::string_view name) {
  return CheckName("log", name, name);
}

absl::Status CheckGroupName(std::string_view name) {
  return CheckName("group", name, name);
}

absl::Status CheckMemberName(std::string_view name) {
  return CheckName("member", name, name);
}

absl::Status CheckCursorName(std::string_view name) {
  return CheckName("cursor", name, name);
}

absl::Status CheckQueueName(std::string_view name) {
  return CheckName("queue", name, name);
}

absl::Status CheckProducerName(std::string_view name) {
  return CheckName("producer", name,
                   name.substr(name.starts_with(kTemporaryProducerPrefix)));
}

std::string Quote(std::string_view text) {
  const size_t shown = std::min(text.size(), kMaxNameBytes);
  return absl::StrFormat("\"%s%s\"", absl::CHexEscape({text.data(), shown}),
                         shown < text.size() ? "..." : "");
}

}  // namespace firmlog
