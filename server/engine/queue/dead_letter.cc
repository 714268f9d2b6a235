#include "server/engine/queue/dead_letter.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "pmem/digest.h"

namespace firmlog::engine {
namespace {

constexpr std::string_view kLog = "firmlog.log";
constexpr std::string_view kQueue = "firmlog.queue";
constexpr std::string_view kLsn = "firmlog.lsn";
constexpr std::string_view kAttempts = "firmlog.attempts";
constexpr std::string_view kError = "firmlog.error";
constexpr std::string_view kRedriven = "firmlog.redriven";
constexpr std::array kOwnNames = {kLog,      kQueue, kLsn,
                                  kAttempts, kError, kRedriven};

std::string_view ValueOf(const RecordView& record, std::string_view name) {
  for (std::string_view rest = record.headers; !rest.empty();) {
    const HeaderView header = NextHeader(rest);
    if (header.name == name) return header.value;
  }
  return {};
}

// The checksum ties it to its log and record, so that neither a producer nor a
// handler that passes headers on can hide a record from a queue.
std::string RedrivenValue(const RecordView& record, uint64_t salt,
                          uint64_t queue_id, uint64_t last_id) {
  const uint32_t seed = pmem::SeedFrom(salt + queue_id + 3 * last_id);
  return absl::StrCat(
      queue_id, " ", last_id, " ",
      pmem::Crc32c(pmem::Crc32c(seed, record.key), record.body));
}

void Repack(const RecordView& record, std::initializer_list<NullableHeader> own,
            std::string& batch) {
  std::vector<NullableHeader> headers;
  for (std::string_view rest = record.headers; !rest.empty();) {
    const NullableHeader header = NextNullableHeader(rest);
    if (std::ranges::count(kOwnNames, header.name) == 0)
      headers.push_back(header);
  }
  headers.insert(headers.end(), own);
  // Only a forged file can hold a record that leaves no room.
  if (!PackRecord({record.nullable_body(), record.nullable_key(), headers,
                   record.writer_time()},
                  batch, kStoredSlackBytes)
           .ok()) {
    batch += record.packed;
  }
}

}  // namespace

void PackDeadLetter(const RecordView& record, const QueueName& origin,
                    const Attempts& attempts, std::string& batch) {
  Repack(record,
         {{kLog, origin.log},
          {kQueue, origin.queue},
          {kLsn, std::to_string(attempts.lsn)},
          {kAttempts, std::to_string(attempts.count)},
          {kError, attempts.error}},
         batch);
}

void PackRedriven(const RecordView& dead_letter, uint64_t salt,
                  uint64_t queue_id, uint64_t last_id, std::string& batch) {
  Repack(dead_letter,
         {{kRedriven, RedrivenValue(dead_letter, salt, queue_id, last_id)}},
         batch);
}

std::optional<uint64_t> OriginOf(const RecordView& dead_letter,
                                 const QueueName& queue) {
  uint64_t lsn = 0;
  if (ValueOf(dead_letter, kLog) != queue.log ||
      ValueOf(dead_letter, kQueue) != queue.queue ||
      !absl::SimpleAtoi(std::string(ValueOf(dead_letter, kLsn)), &lsn)) {
    return std::nullopt;
  }
  return lsn;
}

bool IsForAnotherQueue(const RecordView& record, uint64_t salt,
                       uint64_t queue_id) {
  const std::string_view value = ValueOf(record, kRedriven);
  if (value.empty()) return false;
  const std::pair<std::string, std::string> words =
      absl::StrSplit(std::string(value), ' ');
  uint64_t target = 0;
  uint64_t last_id = 0;
  return absl::SimpleAtoi(words.first, &target) &&
         absl::SimpleAtoi(words.second, &last_id) && queue_id != target &&
         queue_id <= last_id &&
         value == RedrivenValue(record, salt, target, last_id);
}

}  // namespace firmlog::engine
