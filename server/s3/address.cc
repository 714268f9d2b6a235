#include "server/s3/address.h"

#include <curl/curl.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/utf8.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::s3 {
namespace {

constexpr std::string_view kScheme = "s3://";
// Half of what S3 allows a key.
constexpr size_t kMaxPrefixBytes = 512;

using CurlText = std::unique_ptr<char, decltype(&curl_free)>;

// Capitals and underscores are for old buckets, and those of other services.
bool IsBucketName(std::string_view name) {
  return name.size() >= 3 && name.size() <= 255 &&
         absl::ascii_isalnum(name.front()) &&
         absl::ascii_isalnum(name.back()) &&
         std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || absl::StrContains(".-_", c);
         });
}

// Amazon's certificates cover one label before the service's name.
bool FitsAHostName(std::string_view bucket) {
  return bucket.size() <= 63 && std::ranges::none_of(bucket, [](char c) {
           return absl::ascii_isupper(c) || c == '.' || c == '_';
         });
}

// Services and proxies differ in what they make of these.
const char* ProblemWithPrefix(const std::string& prefix) {
  if (prefix.size() > kMaxPrefixBytes) return "is over the limit of 512 bytes";
  if (!IsUtf8(prefix)) return "is not UTF-8";
  if (std::ranges::any_of(prefix, absl::ascii_iscntrl)) {
    return "has a control character";
  }
  if (absl::StrContains(prefix, '\\')) return "has a backslash";
  for (const absl::string_view part : absl::StrSplit(prefix, '/')) {
    if (part.empty()) return "has two slashes in a row";
    if (part == "." || part == "..") return "has . or .. as a part";
    if (part != absl::StripAsciiWhitespace(part)) {
      return "has a part that starts or ends with a space";
    }
  }
  return nullptr;
}

// Empty if it has none.
std::string UrlPart(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, flags) != CURLUE_OK) return "";
  return CurlText(text, curl_free).get();
}

// All but letters, digits and "-._~".
std::string Escape(const std::string& text) {
  const CurlText escaped(
      curl_easy_escape(nullptr, text.c_str(), static_cast<int>(text.size())),
      curl_free);
  FIRMLOG_CHECK(escaped != nullptr);
  return escaped.get();
}

std::string EscapeKey(const std::string& key) {
  return absl::StrReplaceAll(Escape(key), {{"%2F", "/"}});
}

}  // namespace

absl::StatusOr<Location> Locate(std::string_view name) {
  if (absl::AsciiStrToLower(std::string(name.substr(0, kScheme.size()))) !=
      kScheme) {
    return absl::InvalidArgumentError(
        "it must be s3://BUCKET or s3://BUCKET/PREFIX");
  }
  const std::string rest(name.substr(kScheme.size()));
  std::pair<std::string, std::string> parts =
      absl::StrSplit(rest, absl::MaxSplits('/', 1));
  if (IsBucketName(parts.first)) {
    return Location{std::move(parts.first), std::move(parts.second)};
  }
  if (absl::StrContains(rest, '@') || absl::StrContains(parts.first, ':')) {
    return absl::InvalidArgumentError(
        "a bucket's name must follow s3://, without credentials or a server's "
        "address");
  }
  if (absl::StrContains(parts.first, '?')) {
    return absl::InvalidArgumentError("it takes no ?options");
  }
  return absl::InvalidArgumentError(absl::StrCat(
      Quote(parts.first),
      " is not a bucket's name, which has 3 to 255 letters, digits, dots, "
      "hyphens and underscores, with a letter or digit at each end"));
}

absl::StatusOr<std::string> ParseTierUrl(std::string_view text) {
  FIRMLOG_ASSIGN_OR_RETURN(Location location, Locate(text));
  std::string& prefix = location.key;
  while (prefix.ends_with('/')) prefix.pop_back();
  const std::string bucket = std::string(kScheme) + location.bucket;
  if (prefix.empty()) return bucket;
  // Other programs take settings there, and secrets too.
  if (absl::StrContains(prefix, '?')) {
    return absl::InvalidArgumentError("it takes no ?options");
  }
  if (const char* const problem = ProblemWithPrefix(prefix)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the prefix ", Quote(prefix), " ", problem));
  }
  return absl::StrCat(bucket, "/", prefix);
}

absl::StatusOr<std::string> ParseEndpoint(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(std::string(text));
  if (absl::StrContains(lower, '@')) {
    return absl::InvalidArgumentError(
        "it must have no credentials: they go in the AWS variables or files");
  }
  const auto refusal = [](const char* problem) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it must be http://HOST[:PORT] or https://HOST[:PORT]", problem));
  };
  if (!lower.starts_with("http://") && !lower.starts_with("https://")) {
    return refusal("");
  }
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(
      curl_url(), curl_url_cleanup);
  if (lower.find_first_of("?#") != std::string::npos) {
    return refusal(", with nothing after it");
  }
  if (!std::ranges::all_of(lower, absl::ascii_isgraph) ||
      absl::StrContains(lower, '%') || absl::StrContains(lower, ":///") ||
      curl_url_set(url.get(), CURLUPART_URL, lower.c_str(), 0) != CURLUE_OK ||
      UrlPart(url.get(), CURLUPART_PORT) == "0") {
    return refusal(", and its host or port is not valid");
  }
  if (UrlPart(url.get(), CURLUPART_PATH) != "/") {
    return refusal(", without a bucket or another path");
  }
  std::string endpoint =
      UrlPart(url.get(), CURLUPART_URL, CURLU_NO_DEFAULT_PORT);
  if (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint;
}

std::string RequestUrl(const std::string& endpoint, const std::string& region,
                       const Location& location, const Query& query) {
  const std::string amazon = absl::StrCat(
      "s3.", region, ".amazonaws.com", region.starts_with("cn-") ? ".cn" : "");
  std::string url;
  if (!endpoint.empty()) {
    url = endpoint + EscapedPath(location);
  } else if (FitsAHostName(location.bucket)) {
    url = absl::StrCat("https://", location.bucket, ".", amazon, "/",
                       EscapeKey(location.key));
  } else {
    url = absl::StrCat("https://", amazon, EscapedPath(location));
  }
  std::vector<std::string> parameters;
  for (const auto& [name, value] : query) {
    if (!value.empty()) parameters.push_back(name + "=" + Escape(value));
  }
  if (parameters.empty()) return url;
  return absl::StrCat(url, "?", absl::StrJoin(parameters, "&"));
}

std::string EscapedPath(const Location& location) {
  return absl::StrCat("/", location.bucket, location.key.empty() ? "" : "/",
                      EscapeKey(location.key));
}

std::string UnescapeKey(std::string_view escaped) {
  const std::string spaced =
      absl::StrReplaceAll(std::string(escaped), {{"+", " "}});
  int size = 0;
  const CurlText key(curl_easy_unescape(nullptr, spaced.c_str(), 0, &size),
                     curl_free);
  FIRMLOG_CHECK(key != nullptr);
  return {key.get(), static_cast<size_t>(size)};
}

}  // namespace firmlog::s3
