#include "server/kafka/topics/names.h"

#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "server/kafka/protocol/errors.h"

namespace firmlog::kafka {
namespace {

constexpr size_t kMaxTopicBytes = 249;
constexpr size_t kMaxStemBytes =
    kMaxNameBytes - std::string_view(":9999").size();
// Enough for the prefixes of an access file to apply.
constexpr size_t kKeptBytes = 80;
constexpr size_t kDigestBytes = 16;

bool IsTopicCharacter(char c) {
  return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '.' ||
         c == '_' || c == '-';
}

// No topic has a colon, so no other topic can be given this name.
std::string Derived(std::string_view text) {
  std::string name(text.substr(0, kKeptBytes));
  std::ranges::replace_if(name, std::not_fn(IsTopicCharacter), '_');
  if (!CheckLogName(name).ok()) name.insert(0, "_");
  std::array<char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const uint8_t*>(text.data()), text.size(),
         reinterpret_cast<uint8_t*>(digest.data()));
  return absl::StrCat(name, ":x",
                      absl::BytesToHexString({digest.data(), kDigestBytes}));
}

}  // namespace

absl::Status CheckTopicName(std::string_view topic) {
  if (!topic.empty() && topic != "." && topic != ".." &&
      topic.size() <= kMaxTopicBytes &&
      std::ranges::all_of(topic, IsTopicCharacter)) {
    return absl::OkStatus();
  }
  return Fail(Error::kInvalidTopic,
              absl::StrCat("bad topic name ", Quote(topic),
                           ": use 1 to 249 ASCII letters, digits and ._-"));
}

std::string PlainLogOf(std::string_view topic) {
  return CheckLogName(topic).ok() ? std::string(topic) : Derived(topic);
}

std::string StemOf(std::string_view topic) {
  return topic.size() <= kMaxStemBytes ? PlainLogOf(topic) : Derived(topic);
}

std::string CursorOf(std::string_view group) {
  return CheckCursorName(group).ok() ? std::string(group) : Derived(group);
}

std::string NumberedLogOf(std::string_view topic, int32_t index) {
  return absl::StrCat(StemOf(topic), ":", index);
}

std::optional<int32_t> IndexIn(std::string_view log) {
  const size_t colon = log.rfind(':');
  const std::string digits(log.substr(colon + 1));
  int32_t index = 0;
  if (colon == std::string_view::npos || !absl::SimpleAtoi(digits, &index) ||
      index < 0 || index >= kMaxPartitions || std::to_string(index) != digits) {
    return std::nullopt;
  }
  return index;
}

}  // namespace firmlog::kafka
