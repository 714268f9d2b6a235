#include "server/engine/format/entry_format.h"

#include <algorithm>

namespace firmlog::engine {
namespace {

bool DecodeAppend(std::string_view payload, AppendEntry& entry) {
  if (payload.size() < sizeof(AppendFields)) return false;
  entry.fields = pmem::Load<AppendFields>(payload.data());
  payload.remove_prefix(sizeof(AppendFields));
  if (const size_t size = entry.fields.producer_size; size != 0) {
    if (payload.size() < sizeof(uint64_t) + size) return false;
    entry.sequence = pmem::Load<uint64_t>(payload.data());
    entry.producer = payload.substr(sizeof(uint64_t), size);
    payload.remove_prefix(sizeof(uint64_t) + size);
  }
  const size_t links_bytes = entry.fields.link_count * sizeof(KeyLink);
  if (payload.size() < links_bytes) return false;
  entry.links = payload.data();
  entry.records = payload.substr(links_bytes);
  return true;
}

bool IsOf(EntryType type, std::string_view payload) {
  return payload.starts_with(static_cast<char>(type));
}

bool DecodeQueue(std::string_view payload, SetQueueEntry& entry) {
  if (payload.size() < sizeof(QueueFields)) return false;
  entry.fields = pmem::Load<QueueFields>(payload.data());
  payload.remove_prefix(sizeof(QueueFields));
  if (payload.size() < entry.fields.name_size) return false;
  entry.name = payload.substr(0, entry.fields.name_size);
  entry.dead_letter_log = payload.substr(entry.fields.name_size);
  return true;
}

bool DecodeProgress(std::string_view payload, ProgressEntry& entry) {
  if (payload.size() < sizeof(ProgressFields)) return false;
  entry.fields = pmem::Load<ProgressFields>(payload.data());
  payload.remove_prefix(sizeof(ProgressFields));
  const size_t bytes = entry.fields.finished_count * sizeof(uint64_t);
  if (payload.size() < bytes) return false;
  entry.finished = payload.substr(0, bytes);
  entry.attempts = payload.substr(bytes);
  return entry.ForEachAttempts([](const auto&, std::string_view) {});
}

bool DecodePart(std::string_view payload, AtomicEntry& entry) {
  if (IsOf(EntryType::kAppend, payload)) {
    return DecodeAppend(payload, entry.appends.emplace_back());
  }
  if (IsOf(EntryType::kProgress, payload)) {
    return !entry.progress && DecodeProgress(payload, entry.progress.emplace());
  }
  if (!IsOf(EntryType::kSetCursor, payload)) return false;
  const std::optional<Entry> cursor = DecodeEntry(payload);
  if (cursor) entry.cursors.push_back(std::get<SetCursorEntry>(*cursor));
  return cursor.has_value();
}

bool DecodeAtomic(std::string_view payload, AtomicEntry& entry) {
  if (payload.size() < sizeof(AtomicFields)) return false;
  entry.fields = pmem::Load<AtomicFields>(payload.data());
  payload.remove_prefix(sizeof(AtomicFields));
  // A settlement adds one to those of its commit.
  if (entry.fields.part_count > kMaxCommitParts + 1) return false;
  for (size_t left = entry.fields.part_count; left > 0; --left) {
    if (payload.size() < sizeof(PartSize)) return false;
    const size_t size = pmem::Load<PartSize>(payload.data());
    payload.remove_prefix(sizeof(PartSize));
    if (payload.size() < size || !DecodePart(payload.substr(0, size), entry)) {
      return false;
    }
    payload.remove_prefix(size);
  }
  return payload.empty();
}

// In place, since the sequencer decodes each entry.
template <typename Kind>
std::optional<Entry> DecodeAs(bool (*decode)(std::string_view, Kind&),
                              std::string_view payload) {
  std::optional<Entry> entry(std::in_place, std::in_place_type<Kind>);
  if (!decode(payload, std::get<Kind>(*entry))) entry.reset();
  return entry;
}

uint16_t NoteSize(const Note& note) { return note ? note->size() + 1 : 0; }

std::string Change(EntryType type, ChangeFields fields,
                   std::string_view name = {}, const Note& note = {}) {
  fields.type = type;
  fields.note_size = NoteSize(note);
  return std::string(pmem::BytesOf(fields))
      .append(name)
      .append(note.value_or(""));
}

}  // namespace

void SetCursorEntry::Encode(char* to) const {
  const ChangeFields fields{.type = EntryType::kSetCursor,
                            .flag = holds,
                            .note_size = NoteSize(note),
                            .log_id = log_id,
                            .position = {.lsn = next_lsn},
                            .token = owner};
  to = pmem::StoreBytes(name, pmem::Store(fields, to));
  pmem::StoreBytes(note.value_or(""), to);
}

std::optional<Entry> DecodeEntry(std::string_view payload) {
  using enum EntryType;
  if (IsOf(kAtomic, payload)) return DecodeAs(DecodeAtomic, payload);
  if (IsOf(kAppend, payload)) return DecodeAs(DecodeAppend, payload);
  if (IsOf(kSetQueue, payload)) return DecodeAs(DecodeQueue, payload);
  if (payload.size() < sizeof(ChangeFields)) return std::nullopt;
  const auto [type, flag, note_size, reserved, log_id, position, token, time,
              settings] = pmem::Load<ChangeFields>(payload.data());
  std::string_view name = payload.substr(sizeof(ChangeFields));
  Note note;
  if (note_size != 0) {
    if (note_size > std::min(name.size(), kMaxCursorNoteBytes) + 1)
      return std::nullopt;
    note = name.substr(name.size() + 1 - note_size);
    name.remove_suffix(note->size());
  }
  switch (type) {
    case kAppend:
    case kAtomic:
    case kSetQueue:
    case kProgress:
      break;
    case kCreateLog:
      return CreateLogEntry{log_id, name, settings, time, note};
    case kUpdateLog:
      return UpdateLogEntry{log_id, settings, note};
    case kDeleteLog:
      return DeleteLogEntry{log_id, flag != 0};
    case kFence:
      return FenceEntry{log_id, token};
    case kTrim:
      return TrimEntry{log_id, position};
    case kSetCursor:
      return SetCursorEntry{log_id, name, position.lsn, flag != 0, token, note};
    case kDeleteCursor:
      return DeleteCursorEntry{log_id, name};
    case kDeleteQueue:
      return DeleteQueueEntry{log_id, name};
    case kDeleteProducer:
      return DeleteProducerEntry{log_id, name};
    case kExpireProducers:
      return ExpireProducersEntry{time};
    case kLineage:
      return LineageEntry{token, position.offset};
    case kRedate:
      return RedateEntry{log_id, time};
    case kForgetClients:
      return ForgetClientsEntry{name};
  }
  return std::nullopt;
}

std::string EncodeEntry(const Entry& entry) {
  using enum EntryType;
  return VisitEntry(
      entry,
      [](const OneOf<AppendEntry, SetCursorEntry> auto& e) {
        std::string payload(e.size(), '\0');
        e.Encode(payload.data());
        return payload;
      },
      [](const AtomicEntry& e) {
        std::string payload(e.size(), '\0');
        e.Encode(payload.data(), [](size_t /*index*/, char* /*links*/) {});
        return payload;
      },
      [](const ForgetClientsEntry& e) {
        return Change(kForgetClients, {}, e.ids);
      },
      [](const CreateLogEntry& e) {
        return Change(
            kCreateLog,
            {.log_id = e.log_id, .time = e.time, .settings = e.settings},
            e.name, e.note);
      },
      [](const UpdateLogEntry& e) {
        return Change(kUpdateLog, {.log_id = e.log_id, .settings = e.settings},
                      {}, e.note);
      },
      [](const DeleteLogEntry& e) {
        return Change(kDeleteLog, {.flag = e.swept_later, .log_id = e.log_id});
      },
      [](const FenceEntry& e) {
        return Change(kFence, {.log_id = e.log_id, .token = e.token});
      },
      [](const TrimEntry& e) {
        return Change(kTrim, {.log_id = e.log_id, .position = e.first});
      },
      [](const DeleteCursorEntry& e) {
        return Change(kDeleteCursor, {.log_id = e.log_id}, e.name);
      },
      [](const SetQueueEntry& e) {
        QueueFields fields = e.fields;
        fields.name_size = e.name.size();
        return std::string(pmem::BytesOf(fields))
            .append(e.name)
            .append(e.dead_letter_log);
      },
      [](const DeleteQueueEntry& e) {
        return Change(kDeleteQueue, {.log_id = e.log_id}, e.name);
      },
      [](const DeleteProducerEntry& e) {
        return Change(kDeleteProducer, {.log_id = e.log_id}, e.name);
      },
      [](const ExpireProducersEntry& e) {
        return Change(kExpireProducers, {.time = e.idle_since});
      },
      [](const LineageEntry& e) {
        return Change(kLineage,
                      {.position = {.offset = e.home}, .token = e.id});
      },
      [](const RedateEntry& e) {
        return Change(kRedate, {.log_id = e.log_id, .time = e.time});
      });
}

std::span<const AppendEntry> AppendsIn(const Entry& entry) {
  return VisitEntry(
      entry, [](const AppendEntry& e) { return std::span(&e, 1); },
      [](const AtomicEntry& e) {
        return std::span<const AppendEntry>(e.appends);
      },
      [](const OneOf<CreateLogEntry, UpdateLogEntry, DeleteLogEntry, FenceEntry,
                     TrimEntry, SetCursorEntry, DeleteCursorEntry,
                     DeleteProducerEntry, ExpireProducersEntry, RedateEntry,
                     ForgetClientsEntry, SetQueueEntry, DeleteQueueEntry,
                     LineageEntry> auto&) {
        return std::span<const AppendEntry>();
      });
}

bool FreesSpace(const Entry& entry) {
  return VisitEntry(
      entry, [](const OneOf<DeleteLogEntry, TrimEntry> auto&) { return true; },
      [](const OneOf<AppendEntry, CreateLogEntry, UpdateLogEntry, FenceEntry,
                     SetCursorEntry, DeleteCursorEntry, DeleteProducerEntry,
                     ExpireProducersEntry, RedateEntry, AtomicEntry,
                     ForgetClientsEntry, SetQueueEntry, DeleteQueueEntry,
                     LineageEntry> auto&) { return false; });
}

}  // namespace firmlog::engine
