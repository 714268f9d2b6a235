#include "command/text.h"

#include <openssl/asn1.h>

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"

namespace firmlog::cli {
namespace {

struct Character {
  uint32_t code = 0;
  size_t size = 0;  // 0 if the bytes are not UTF-8.
};

Character FirstCharacter(std::string_view bytes) {
  unsigned long code = 0;  // NOLINT(google-runtime-int)
  const int size =
      UTF8_getc(reinterpret_cast<const unsigned char*>(bytes.data()),
                static_cast<int>(bytes.size()), &code);
  if (size <= 0 || code > 0x10ffff) return {};
  return {static_cast<uint32_t>(code), static_cast<size_t>(size)};
}

// C0, DEL, C1, the line separators, and what reorders the text around it.
bool IsControl(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code <= 0x9f) ||
         (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

// Returns false, having appended only a part, if the bytes are not UTF-8.
bool AppendJsonEscaped(std::string_view bytes, std::string& out) {
  const auto is_plain = [](char c) {
    return c >= ' ' && c <= '~' && c != '"' && c != '\\';
  };
  constexpr std::string_view kShortEscapes = "\"\\\n\r\t";
  constexpr std::string_view kTheirLetters = "\"\\nrt";
  while (true) {
    const size_t plain =
        std::ranges::find_if_not(bytes, is_plain) - bytes.begin();
    out.append(bytes.substr(0, plain));
    bytes.remove_prefix(plain);
    if (bytes.empty()) return true;
    const auto [code, size] = FirstCharacter(bytes);
    if (size == 0) return false;
    if (const size_t i = kShortEscapes.find(bytes[0]);
        i != std::string_view::npos) {
      out.append({'\\', kTheirLetters[i]});
    } else if (IsControl(code)) {
      absl::StrAppendFormat(&out, "\\u%04x", code);
    } else {
      out.append(bytes.substr(0, size));
    }
    bytes.remove_prefix(size);
  }
}

}  // namespace

void AppendJsonBytes(std::string_view name, std::string_view bytes,
                     std::string& out) {
  out.append("\"").append(name);
  const size_t name_end = out.size();
  out.append("\":\"");
  if (!AppendJsonEscaped(bytes, out)) {
    out.resize(name_end);
    out.append("_base64\":\"");
    out.append(absl::Base64Escape({bytes.data(), bytes.size()}));
  }
  out.push_back('"');
}

void AppendForTerminal(std::string_view bytes, std::string& out) {
  while (!bytes.empty()) {
    const auto [code, size] = FirstCharacter(bytes);
    if (size > 0 && (code == '\t' || !IsControl(code))) {
      out.append(bytes.substr(0, size));
      bytes.remove_prefix(size);
    } else {
      absl::StrAppendFormat(&out, "\\x%02x", static_cast<uint8_t>(bytes[0]));
      bytes.remove_prefix(1);
    }
  }
}

std::string ShellWord(std::string_view bytes) {
  const absl::string_view text(bytes.data(), bytes.size());
  if (std::ranges::all_of(text, [](char c) {
        return absl::ascii_isalnum(c) || absl::StrContains("_-.,:/@+", c);
      })) {
    return std::string(text);
  }
  const std::string escaped = absl::CEscape(text);
  return absl::StrFormat("%s'%s'", escaped == text ? "" : "$", escaped);
}

}  // namespace firmlog::cli
