#include "client/cpp/address.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "firmlog/error.h"
#include "firmlog/names.h"

namespace firmlog::client {
namespace {

constexpr char kDefaultAddress[] = "127.0.0.1:7420";

bool IsHost(absl::string_view host) {
  const bool ipv6 =
      absl::ConsumePrefix(&host, "[") ? absl::ConsumeSuffix(&host, "]") : false;
  return !host.empty() && std::ranges::all_of(host, [ipv6](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' ||
           (ipv6 && c == ':');
  });
}

}  // namespace

bool IsHostAndPort(absl::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == absl::string_view::npos) return false;
  const absl::string_view digits = text.substr(colon + 1);
  uint32_t port = 0;
  return IsHost(text.substr(0, colon)) &&
         std::ranges::all_of(digits, absl::ascii_isdigit) &&
         absl::SimpleAtoi(digits, &port) && port >= 1 && port <= UINT16_MAX;
}

absl::StatusOr<std::vector<Endpoint>> ParseAddress(std::string_view address) {
  if (address.empty()) {
    const char* const configured = std::getenv("FIRMLOG_SERVER");
    address = configured != nullptr && *configured != '\0' ? configured
                                                           : kDefaultAddress;
  }
  std::vector<Endpoint> endpoints;
  for (absl::string_view text :
       absl::StrSplit(absl::string_view(address.data(), address.size()), ',')) {
    text = absl::StripAsciiWhitespace(text);
    Endpoint::Kind kind = Endpoint::Kind::kTcp;
    if (absl::ConsumePrefix(&text, "ring:")) {
      kind = Endpoint::Kind::kRing;
    } else if (absl::ConsumePrefix(&text, "unix:")) {
      kind = Endpoint::Kind::kUnix;
    } else if (!IsHostAndPort(text)) {
      return Refusal(Reason::kInvalidArgument,
                     "bad address " + Quote({text.data(), text.size()}) +
                         ": use HOST:PORT, unix:PATH or ring:PATH");
    }
    endpoints.push_back({kind, std::string(text)});
  }
  return endpoints;
}

}  // namespace firmlog::client
