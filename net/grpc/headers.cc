#include "net/grpc/headers.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace firmlog::net {
namespace {

constexpr size_t kFieldOverhead = 32;
constexpr size_t kMaxTimeoutDigits = 10;

// A malformed one counts as none, as in gRPC's own servers.
std::optional<std::chrono::milliseconds> ParseTimeout(std::string_view text) {
  uint64_t number = 0;
  if (text.empty() || text.size() > kMaxTimeoutDigits + 1 ||
      !absl::SimpleAtoi({text.data(), text.size() - 1}, &number)) {
    return std::nullopt;
  }
  const auto count = static_cast<int64_t>(number);
  using std::chrono::milliseconds;
  switch (text.back()) {
    case 'H':
      return std::chrono::hours(count);
    case 'M':
      return std::chrono::minutes(count);
    case 'S':
      return std::chrono::seconds(count);
    case 'm':
      return milliseconds(count);
    case 'u':
      return std::chrono::ceil<milliseconds>(std::chrono::microseconds(count));
    case 'n':
      return std::chrono::ceil<milliseconds>(std::chrono::nanoseconds(count));
    default:
      return std::nullopt;
  }
}

// A field's value may not begin or end with a space.
std::string PercentEncode(std::string_view text) {
  std::string encoded;
  for (const char& each : text) {
    const bool at_edge = &each == &text.front() || &each == &text.back();
    if (absl::ascii_isprint(each) && each != '%' && (each != ' ' || !at_edge)) {
      encoded += each;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<uint8_t>(each));
    }
  }
  return encoded;
}

// The text is for a log, so what cannot be printed stays as it is.
std::string PercentDecode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    uint32_t byte = 0;
    if (text[i] == '%' && i + 2 < text.size() &&
        absl::SimpleHexAtoi({&text[i + 1], 2}, &byte) &&
        absl::ascii_isprint(byte)) {
      decoded += static_cast<char>(byte);
      i += 2;
    } else {
      decoded += absl::ascii_isprint(text[i]) ? text[i] : '?';
    }
  }
  return decoded;
}

}  // namespace

void Trailers::AddTo(Fields& fields) const {
  fields.emplace_back("grpc-status", absl::StrCat(static_cast<int>(code)));
  if (!message.empty()) {
    fields.emplace_back("grpc-message", PercentEncode(message));
  }
  if (details.empty()) return;
  std::string encoded = absl::Base64Escape(details);
  encoded.erase(encoded.find_last_not_of('=') + 1);
  fields.emplace_back("grpc-status-details-bin", std::move(encoded));
}

void Headers::Add(std::string_view name, std::string_view value) {
  bytes += name.size() + value.size() + kFieldOverhead;
  if (bytes > kMaxHeaderBytes) return;
  const absl::string_view text(value.data(), value.size());
  const auto ending = [this]() -> Trailers& {
    return trailers ? *trailers
                    : trailers.emplace(Trailers{absl::StatusCode::kUnknown});
  };
  if (name == ":path") {
    path = value;
  } else if (name == ":method") {
    is_post = value == "POST";
  } else if (name == "content-type") {
    is_grpc = value == "application/grpc" ||
              value.starts_with("application/grpc+") ||
              value.starts_with("application/grpc;");
  } else if (name == "authorization") {
    if (!authorization) authorization = value;
  } else if (name == "grpc-timeout") {
    timeout = ParseTimeout(value);
  } else if (name == "grpc-encoding" && value != "identity") {
    encoding = value == "gzip" || value == "deflate" ? Encoding::kZlib
                                                     : Encoding::kUnknown;
  } else if (int code = 0;
             name == "grpc-status" && absl::SimpleAtoi(text, &code)) {
    ending().code = static_cast<absl::StatusCode>(code);
  } else if (name == "grpc-message") {
    ending().message = PercentDecode(value);
  }
}

}  // namespace firmlog::net
