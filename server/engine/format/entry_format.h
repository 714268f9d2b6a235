// The payloads of journal entries. They hold nothing local to one node.
//
//   append = AppendFields, [u64 sequence, producer], KeyLink..., packed records
//   change = ChangeFields, name

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_ENTRY_FORMAT_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_ENTRY_FORMAT_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "firmlog/records.h"
#include "firmlog/types.h"
#include "pmem/bytes.h"

namespace firmlog::engine {

// The first byte of a payload.
enum class EntryType : uint8_t {
  kAppend = 1,
  kCreateLog = 2,         // name, settings, time
  kUpdateLog = 3,         // settings
  kDeleteLog = 4,         // holds: its rows may stay until they are swept
  kFence = 5,             // token
  kTrim = 6,              // position
  kSetCursor = 7,         // name, position.lsn, holds, token: its owner or 0
  kDeleteCursor = 8,      // name
  kDeleteProducer = 9,    // name
  kExpireProducers = 10,  // time, no log. No longer written
  kRedate = 11,           // time: no record so far is later than it
};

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

// It borrows its bytes.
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

  static std::optional<AppendEntry> Decode(std::string_view payload) {
    if (payload.size() < sizeof(AppendFields) ||
        static_cast<EntryType>(payload[0]) != EntryType::kAppend) {
      return std::nullopt;
    }
    AppendEntry entry{.fields = pmem::Load<AppendFields>(payload.data())};
    payload.remove_prefix(sizeof(AppendFields));
    if (const size_t size = entry.fields.producer_size; size != 0) {
      if (payload.size() < sizeof(uint64_t) + size) return std::nullopt;
      entry.sequence = pmem::Load<uint64_t>(payload.data());
      entry.producer = payload.substr(sizeof(uint64_t), size);
      payload.remove_prefix(sizeof(uint64_t) + size);
    }
    const size_t links_bytes = entry.fields.link_count * sizeof(KeyLink);
    if (payload.size() < links_bytes) return std::nullopt;
    entry.links = payload.data();
    entry.records = payload.substr(links_bytes);
    return entry;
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

// Every entry but an append. EntryType says which fields count; the rest are 0.
struct ChangeFields {
  EntryType type{};
  uint8_t holds = 0;
  std::array<uint8_t, 6> reserved{};
  uint64_t log_id = 0;
  Position position;
  uint64_t token = 0;
  int64_t time = 0;
  StoredSettings settings;
};
static_assert(sizeof(ChangeFields) == 72);

// It borrows its name.
struct ChangeEntry {
  ChangeFields fields;
  std::string_view name;

  size_t size() const { return sizeof(fields) + name.size(); }
  void Encode(char* to) const {
    pmem::StoreBytes(name, pmem::Store(fields, to));
  }

  static std::optional<ChangeEntry> Decode(std::string_view payload) {
    if (payload.size() < sizeof(ChangeFields) ||
        static_cast<EntryType>(payload[0]) == EntryType::kAppend) {
      return std::nullopt;
    }
    return ChangeEntry{pmem::Load<ChangeFields>(payload.data()),
                       payload.substr(sizeof(ChangeFields))};
  }
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_ENTRY_FORMAT_H_
