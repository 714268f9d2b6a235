#include "server/engine/format/entry_format.h"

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

bool DecodePart(std::string_view payload, AtomicEntry& entry) {
  if (IsOf(EntryType::kAppend, payload)) {
    return DecodeAppend(payload, entry.appends.emplace_back());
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
  if (entry.fields.part_count > kMaxCommitParts) return false;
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

std::string Change(EntryType type, ChangeFields fields,
                   std::string_view name = {}) {
  fields.type = type;
  return std::string(pmem::BytesOf(fields)).append(name);
}

}  // namespace

void SetCursorEntry::Encode(char* to) const {
  const ChangeFields fields{.type = EntryType::kSetCursor,
                            .flag = holds,
                            .log_id = log_id,
                            .position = {.lsn = next_lsn},
                            .token = owner};
  pmem::StoreBytes(name, pmem::Store(fields, to));
}

std::optional<Entry> DecodeEntry(std::string_view payload) {
  using enum EntryType;
  if (IsOf(kAtomic, payload)) return DecodeAs(DecodeAtomic, payload);
  if (IsOf(kAppend, payload)) return DecodeAs(DecodeAppend, payload);
  if (payload.size() < sizeof(ChangeFields)) return std::nullopt;
  const auto [type, flag, reserved, log_id, position, token, time, settings] =
      pmem::Load<ChangeFields>(payload.data());
  const std::string_view name = payload.substr(sizeof(ChangeFields));
  switch (type) {
    case kAppend:
    case kAtomic:
      break;
    case kCreateLog:
      return CreateLogEntry{log_id, name, settings, time};
    case kUpdateLog:
      return UpdateLogEntry{log_id, settings};
    case kDeleteLog:
      return DeleteLogEntry{log_id, flag != 0};
    case kFence:
      return FenceEntry{log_id, token};
    case kTrim:
      return TrimEntry{log_id, position};
    case kSetCursor:
      return SetCursorEntry{log_id, name, position.lsn, flag != 0, token};
    case kDeleteCursor:
      return DeleteCursorEntry{log_id, name};
    case kDeleteProducer:
      return DeleteProducerEntry{log_id, name};
    case kExpireProducers:
      return ExpireProducersEntry{time};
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
            e.name);
      },
      [](const UpdateLogEntry& e) {
        return Change(kUpdateLog, {.log_id = e.log_id, .settings = e.settings});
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
      [](const DeleteProducerEntry& e) {
        return Change(kDeleteProducer, {.log_id = e.log_id}, e.name);
      },
      [](const ExpireProducersEntry& e) {
        return Change(kExpireProducers, {.time = e.idle_since});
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
                     ForgetClientsEntry> auto&) {
        return std::span<const AppendEntry>();
      });
}

bool FreesSpace(const Entry& entry) {
  return VisitEntry(
      entry, [](const OneOf<DeleteLogEntry, TrimEntry> auto&) { return true; },
      [](const OneOf<AppendEntry, CreateLogEntry, UpdateLogEntry, FenceEntry,
                     SetCursorEntry, DeleteCursorEntry, DeleteProducerEntry,
                     ExpireProducersEntry, RedateEntry, AtomicEntry,
                     ForgetClientsEntry> auto&) { return false; });
}

}  // namespace firmlog::engine
