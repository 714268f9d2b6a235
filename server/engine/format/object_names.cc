#include "server/engine/format/object_names.h"

#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"

namespace firmlog::engine {
namespace {

constexpr size_t kHashBytes = 16;

}  // namespace

std::optional<ObjectName> ObjectName::Parse(std::string_view home,
                                            std::string_view name) {
  const std::string rest(name.substr(home.size()));
  ObjectName parsed;
  char kind = 0;
  uint64_t third = 0;
  // NOLINTBEGIN(bugprone-unchecked-*): 16 digits cannot overflow.
  if (std::sscanf(rest.c_str(), "%16" SCNx64 "/%16" SCNx64 "%c%16" SCNx64,
                  &parsed.log_id, &parsed.end_offset, &kind, &third) != 4) {
    return std::nullopt;
  }
  // NOLINTEND(bugprone-unchecked-*)
  if (kind == '~') parsed.due_seconds = static_cast<int64_t>(third);
  const std::string again =
      kind == '~'
          ? NameOfMarker(home, parsed)
          : absl::StrFormat("%s%016x/%016x-%016x-%s", home, parsed.log_id,
                            parsed.end_offset, third, HashIn(name));
  if (again != name) return std::nullopt;
  return parsed;
}

std::optional<Claim> Claim::Parse(const std::string& text) {
  Claim claim;
  uint64_t period = 0;
  // NOLINTBEGIN(bugprone-unchecked-*): 16 digits cannot overflow.
  if (std::sscanf(text.c_str(),
                  "%16" SCNx64 " %16" SCNx64 " %16" SCNx64 " %16" SCNx64,
                  &claim.run, &claim.epoch, &claim.sequence, &period) != 4 ||
      period > kMaxPeriodSeconds) {
    return std::nullopt;
  }
  // NOLINTEND(bugprone-unchecked-*)
  claim.period_seconds = static_cast<int64_t>(period);
  return claim.Encode() == text ? std::optional(claim) : std::nullopt;
}

std::string Claim::Encode() const {
  return absl::StrFormat("%016x %016x %016x %016x\n", run, epoch, sequence,
                         period_seconds);
}

std::string HomeOf(std::string_view url, uint64_t lineage) {
  return absl::StrFormat("%s/%016x/", url, lineage);
}

std::string_view HomeIn(std::string_view name) {
  return name.substr(0, name.rfind('/', name.rfind('/') - 1) + 1);
}

std::string ObjectHash(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         digest.data());
  return absl::BytesToHexString(
      {reinterpret_cast<const char*>(digest.data()), kHashBytes});
}

std::string_view HashIn(std::string_view name) {
  return name.substr(name.size() - std::min(name.size(), 2 * kHashBytes));
}

std::string NameOfObject(std::string_view home, uint64_t log_id,
                         const ChunkTable& table, std::string_view hash) {
  return absl::StrFormat("%s%016x/%016x-%016x-%s", home, log_id,
                         table.rows.back().first.offset,
                         table.rows.front().first.offset, hash);
}

std::string NameOfMarker(std::string_view home, const ObjectName& marker) {
  return absl::StrFormat("%s%016x/%016x~%016x", home, marker.log_id,
                         marker.end_offset, marker.due_seconds.value_or(0));
}

std::string NameOfClaim(std::string_view home) {
  return absl::StrFormat("%sclaim", home);
}

std::string NameAfterLog(std::string_view home, uint64_t log_id) {
  return absl::StrFormat("%s%016x/z", home, log_id);
}

}  // namespace firmlog::engine
