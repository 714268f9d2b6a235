// The payloads of journal entries. They hold nothing local to one node.
//
//   append = AppendFields, [u64 sequence, producer], KeyLink..., packed records
//   any other = ChangeFields, name
//
// Whoever reads one decodes it into an Entry, and visits that with a case for
// each kind and no default. So the compiler finds what a new kind must touch.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_ENTRY_FORMAT_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_ENTRY_FORMAT_H_

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "firmlog/records.h"
#include "firmlog/types.h"
#include "pmem/bytes.h"

namespace firmlog::engine {

// The first byte of a payload.
enum class EntryType : uint8_t {
  kAppend = 1,
  kCreateLog = 2,
  kUpdateLog = 3,
  kDeleteLog = 4,
  kFence = 5,
  kTrim = 6,
  kSetCursor = 7,
  kDeleteCursor = 8,
  kDeleteProducer = 9,
  kExpireProducers = 10,
  kRedate = 11,
};

// No stored LSN, offset, id, token, sequence or position is this large, so sums
// of them cannot overflow.
inline constexpr uint64_t kMaxStoredNumber = uint64_t{1} << 62;

// A record's LSN and where its frame starts. A log's frames form one stream of
// bytes, whose offsets follow from the records alone.
struct Position {
  uint64_t lsn = 0;
  uint64_t offset = 0;
};

// The record before with the same key, or an LSN of 0.
using KeyLink = Position;

// How many records of a checked batch have a key.
inline uint32_t CountKeys(std::string_view batch) {
  uint32_t count = 0;
  while (!batch.empty()) count += NextRecord(batch).key.empty() ? 0 : 1;
  return count;
}

struct AppendFields {
  EntryType type = EntryType::kAppend;
  uint8_t producer_size = 0;
  uint16_t record_count = 0;
  // One for each record with a key, if the log indexes keys.
  uint32_t link_count = 0;
  uint64_t log_id = 0;
  uint64_t first_lsn = 0;
  int64_t time = 0;
};
static_assert(sizeof(AppendFields) == 32);

struct AppendEntry {
  AppendFields fields;
  uint64_t sequence = 0;
  std::string_view producer;
  const char* links = nullptr;
  std::string_view records;

  size_t links_offset() const {
    return sizeof(fields) +
           (producer.empty() ? 0 : sizeof(sequence) + producer.size());
  }
  size_t size() const {
    return links_offset() + fields.link_count * sizeof(KeyLink) +
           records.size();
  }

  // Writes size() bytes, all but the links.
  void Encode(char* to) const {
    to = pmem::Store(fields, to);
    if (!producer.empty()) {
      to = pmem::StoreBytes(producer, pmem::Store(sequence, to));
    }
    pmem::StoreBytes(records, to + fields.link_count * sizeof(KeyLink));
  }

  // Whether it holds valid records, as many as it says and at least one.
  bool HasItsRecords() const {
    return fields.record_count != 0 &&
           CheckBatch(records).value_or(0) == fields.record_count;
  }
};

struct StoredSettings {
  uint64_t max_age_seconds = 0;
  uint64_t max_bytes = 0;
  uint8_t index_keys = 0;
  WhenFull when_full{};
  uint8_t trim_consumed = 0;
  uint8_t is_protected = 0;
  uint8_t forget_keys = 0;
  std::array<uint8_t, 3> reserved{};

  static StoredSettings From(const LogSettings& settings) {
    return {settings.max_age_seconds, settings.max_bytes,
            settings.index_keys,      settings.when_full,
            settings.trim_consumed,   settings.is_protected,
            settings.forget_keys};
  }
  LogSettings Get() const {
    return {index_keys != 0,    max_age_seconds,   max_bytes,       when_full,
            trim_consumed != 0, is_protected != 0, forget_keys != 0};
  }
};
static_assert(sizeof(StoredSettings) == 24);

// How every entry but an append is stored. Those that its kind lacks are 0.
struct ChangeFields {
  EntryType type{};
  uint8_t flag = 0;
  std::array<uint8_t, 6> reserved{};
  uint64_t log_id = 0;
  Position position;
  uint64_t token = 0;
  int64_t time = 0;
  StoredSettings settings;
};
static_assert(sizeof(ChangeFields) == 72);

struct CreateLogEntry {
  uint64_t log_id = 0;
  std::string_view name;
  StoredSettings settings;
  int64_t time = 0;
};
struct UpdateLogEntry {
  uint64_t log_id = 0;
  StoredSettings settings;
};
struct DeleteLogEntry {
  uint64_t log_id = 0;
  bool swept_later = false;  // Its rows may stay until then.
};
struct FenceEntry {
  uint64_t log_id = 0;
  uint64_t token = 0;
};
struct TrimEntry {
  uint64_t log_id = 0;
  Position first;
};
struct SetCursorEntry {
  uint64_t log_id = 0;
  std::string_view name;
  uint64_t next_lsn = 0;
  bool holds = false;
  uint64_t owner = 0;  // 0 is nobody.
};
struct DeleteCursorEntry {
  uint64_t log_id = 0;
  std::string_view name;
};
struct DeleteProducerEntry {
  uint64_t log_id = 0;
  std::string_view name;
};
// Only format 1 wrote it.
struct ExpireProducersEntry {
  int64_t idle_since = 0;
};
// No record of the log so far is later than `time`.
struct RedateEntry {
  uint64_t log_id = 0;
  int64_t time = 0;
};

// It borrows its names and records.
using Entry =
    std::variant<AppendEntry, CreateLogEntry, UpdateLogEntry, DeleteLogEntry,
                 FenceEntry, TrimEntry, SetCursorEntry, DeleteCursorEntry,
                 DeleteProducerEntry, ExpireProducersEntry, RedateEntry>;

// Null if the payload is too short, or of an unknown kind.
std::optional<Entry> DecodeEntry(std::string_view payload);
// An append's links are left as zeros.
std::string EncodeEntry(const Entry& entry);

// The appends that it holds.
std::span<const AppendEntry> AppendsIn(const Entry& entry);
// Whether it lets the archive give space back.
bool FreesSpace(const Entry& entry);

// For a case that serves several kinds.
template <typename Kind, typename... Kinds>
concept OneOf = (std::is_same_v<Kind, Kinds> || ...);

template <typename... Cases>
auto VisitEntry(const Entry& entry, Cases... cases) {
  struct Overloads : Cases... {
    using Cases::operator()...;
  };
  return std::visit(Overloads{cases...}, entry);
}

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_ENTRY_FORMAT_H_
