// The payloads of journal entries. They hold nothing local to one node.
//
//   append = AppendFields, [u64 sequence, producer], KeyLink..., packed records
//   atomic = AtomicFields, (u32 size, an append, a cursor or progress)...
//   queue, progress: see queue_format.h
//   any other = ChangeFields, name, [note]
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
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "firmlog/limits.h"
#include "firmlog/records.h"
#include "firmlog/types.h"
#include "pmem/bytes.h"
#include "server/engine/format/entry_type.h"
#include "server/engine/format/queue_format.h"

namespace firmlog::engine {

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

// A producer that counts in 31 bits, and starts again in each of its epochs,
// has sequences of this form: the mark, its epoch, and a count that does not
// wrap.
inline constexpr uint64_t kWrappingMark = uint64_t{1} << 61;
inline constexpr int kEpochShift = 46;

// Whether a batch with `sequence` begins a producer whose last was `last`, or a
// new epoch of it. A new producer's last is 0.
inline bool BeginsEpoch(uint64_t sequence, uint64_t last) {
  return sequence >= kWrappingMark && sequence < kMaxStoredNumber &&
         sequence >> kEpochShift > last >> kEpochShift;
}

struct AppendFields {
  EntryType type = EntryType::kAppend;
  uint8_t producer_size = 0;
  uint16_t record_count = 0;
  // One for each record with a key, if the log indexes keys.
  uint32_t link_count : 24 = 0;
  // The log's last append may have shared its entry with other parts. A repair
  // that misses that entry cannot then tell what else it has lost.
  uint32_t follows_shared : 1 = 0;
  uint32_t is_extended : 1 = 0;  // It has something that format 1 lacks.
  uint32_t reserved : 6 = 0;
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
    const auto shape = CheckBatch(records, RecordRules::kStored);
    return shape.ok() && shape->records == fields.record_count &&
           (fields.is_extended != 0 || !shape->is_extended);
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
  uint16_t note_size = 0;  // Plus one, if it has a note.
  uint32_t reserved = 0;
  uint64_t log_id = 0;
  Position position;
  uint64_t token = 0;
  int64_t time = 0;
  StoredSettings settings;
};
static_assert(sizeof(ChangeFields) == 72);
inline constexpr size_t kMaxChangeBytes = sizeof(ChangeFields) + kMaxNameBytes;

// Text that a transport keeps with a log or a cursor, and the engine does not
// read. An entry without one leaves what is there.
using Note = std::optional<std::string_view>;
inline constexpr size_t kMaxLogNoteBytes = 1024;
inline constexpr size_t kMaxCursorNoteBytes = 5200;

struct CreateLogEntry {
  uint64_t log_id = 0;
  std::string_view name;
  StoredSettings settings;
  int64_t time = 0;
  Note note;
};
struct UpdateLogEntry {
  uint64_t log_id = 0;
  StoredSettings settings;
  Note note;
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
  Note note;

  size_t size() const {
    return sizeof(ChangeFields) + name.size() + note.value_or("").size();
  }
  void Encode(char* to) const;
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

// Names the part of a bucket that is this store's, or this group's, alone. It
// is also the row that keeps it.
struct LineageEntry {
  uint64_t id = 0;    // 0 if there is none.
  uint64_t home = 0;  // A single node's directories' fingerprint; else 0.
};

struct ClientId {
  std::array<uint64_t, 2> words{};

  bool operator==(const ClientId& other) const {
    return words[0] == other.words[0] && words[1] == other.words[1];
  }
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const ClientId& id) {
    return Hash::combine(std::move(hash), id.words[0], id.words[1]);
  }
};

// See firmlog.v1.AppendRequest. All zeros for a batch of no client.
struct BatchStamp {
  ClientId client;
  uint64_t number = 0;
  uint64_t answered_below = 0;
};

struct AtomicFields {
  EntryType type = EntryType::kAtomic;
  uint8_t reserved = 0;
  uint16_t part_count = 0;  // Encode() counts them itself.
  uint32_t checksum = 0;    // Of what the client sent.
  BatchStamp stamp;
};
static_assert(sizeof(AtomicFields) == 40);

using PartSize = uint32_t;

// A commit, a client's batch or a queue's progress. With no parts, it only uses
// up a number.
struct AtomicEntry {
  AtomicFields fields;
  absl::InlinedVector<AppendEntry, 3> appends;  // Each to another log.
  std::vector<SetCursorEntry> cursors;
  std::optional<ProgressEntry> progress;

  bool is_lone_append() const {
    return appends.size() == 1 && cursors.empty() && !progress;
  }
  size_t size() const {
    size_t bytes = sizeof(fields);
    for (const AppendEntry& e : appends) bytes += sizeof(PartSize) + e.size();
    for (const SetCursorEntry& e : cursors)
      bytes += sizeof(PartSize) + e.size();
    return progress ? bytes + sizeof(PartSize) + progress->size() : bytes;
  }

  // Writes size() bytes, but leaves each append's links to `fill(index, to)`.
  template <typename Fill>
  void Encode(char* to, Fill fill) const {
    char* const count = to + offsetof(AtomicFields, part_count);
    to = pmem::Store(fields, to);
    const size_t parts = appends.size() + cursors.size() + (progress ? 1 : 0);
    pmem::Store(static_cast<uint16_t>(parts), count);
    const auto put = [&to](const auto& part) {
      char* const start = pmem::Store(static_cast<PartSize>(part.size()), to);
      part.Encode(start);
      to = start + part.size();
      return start;
    };
    for (size_t i = 0; i < appends.size(); ++i) {
      fill(i, put(appends[i]) + appends[i].links_offset());
    }
    for (const SetCursorEntry& cursor : cursors) put(cursor);
    if (progress) put(*progress);
  }
};

struct ForgetClientsEntry {
  static constexpr size_t kMost = kMaxNameBytes / sizeof(ClientId);

  std::string_view ids;  // End to end.
};

// It borrows its names and records.
using Entry =
    std::variant<AppendEntry, CreateLogEntry, UpdateLogEntry, DeleteLogEntry,
                 FenceEntry, TrimEntry, SetCursorEntry, DeleteCursorEntry,
                 DeleteProducerEntry, ExpireProducersEntry, RedateEntry,
                 AtomicEntry, ForgetClientsEntry, SetQueueEntry,
                 DeleteQueueEntry, LineageEntry>;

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
