#include "client/cpp/address.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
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

// Why `text` is not HOST:PORT.
std::string FaultOfHostAndPort(absl::string_view text) {
  if (text.empty()) return "an entry is empty";
  if (!std::ranges::all_of(text, absl::ascii_isascii)) {
    return "it has a character that is not ASCII";
  }
  if (absl::StrContains(text, "://")) return "a URL is not an address";
  if (absl::StrContains(text, '/')) return "a path needs unix: or ring:";
  if (text.find_first_of(" \t\n;") != absl::string_view::npos) {
    return "only commas separate addresses";
  }
  if (text.front() == ':' ? std::ranges::count(text, ':') == 1
                          : std::ranges::all_of(text, absl::ascii_isdigit)) {
    return "it has no host, such as 127.0.0.1";
  }
  if (IsHost(text)) return "it has no port, such as 7420";
  if (text.front() != '[' && std::ranges::count(text, ':') > 1) {
    return "an IPv6 host goes in brackets, like [::1]:7420";
  }
  return IsHost(text.substr(0, text.rfind(':')))
             ? "its port is not a number from 1 to 65535"
             : "its host has a character that no name has";
}

// Empty if it may name a socket.
std::string FaultOfSocketPath(absl::string_view path) {
  if (path == "//") return "a URL is not an address";
  if (absl::StartsWith(path, "~") || absl::StartsWith(path, "$")) {
    return absl::StrCat("the shell has not expanded its ", path.substr(0, 1));
  }
  return absl::StartsWith(path, " ") ? "a space follows the colon" : "";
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
  const char* source = "";
  if (address.empty()) {
    const char* const configured = std::getenv("FIRMLOG_SERVER");
    address = configured != nullptr && *configured != '\0' ? configured
                                                           : kDefaultAddress;
    source = " in $FIRMLOG_SERVER";
  }
  std::vector<Endpoint> endpoints;
  for (absl::string_view text :
       absl::StrSplit(absl::string_view(address.data(), address.size()), ',')) {
    text = absl::StripAsciiWhitespace(text);
    const std::string_view shown =
        text.empty() ? address : std::string_view(text.data(), text.size());
    Endpoint::Kind kind = Endpoint::Kind::kTcp;
    if (absl::ConsumePrefix(&text, "ring:")) {
      kind = Endpoint::Kind::kRing;
    } else if (absl::ConsumePrefix(&text, "unix:")) {
      kind = Endpoint::Kind::kUnix;
    }
    std::string fault;
    if (kind != Endpoint::Kind::kTcp) {
      fault = FaultOfSocketPath(text);
    } else if (!IsHostAndPort(text)) {
      fault = FaultOfHostAndPort(text);
    }
    if (!fault.empty()) {
      return Refusal(
          Reason::kInvalidArgument,
          absl::StrFormat(
              "bad address %s%s: %s; use HOST:PORT, unix:PATH or ring:PATH",
              Quote(shown), source, fault));
    }
    endpoints.push_back({kind, std::string(text)});
  }
  return endpoints;
}

std::string Endpoint::Address() const {
  if (kind == Kind::kTcp) return target;
  return (is_ring() ? "ring:" : "unix:") + target;
}

}  // namespace firmlog::client
