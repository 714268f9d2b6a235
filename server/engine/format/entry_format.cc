#include "server/engine/format/entry_format.h"

namespace firmlog::engine {
namespace {

std::optional<Entry> DecodeAppend(std::string_view payload) {
  if (payload.size() < sizeof(AppendFields)) return std::nullopt;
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

std::string Change(EntryType type, ChangeFields fields,
                   std::string_view name = {}) {
  fields.type = type;
  return std::string(pmem::BytesOf(fields)).append(name);
}

}  // namespace

std::optional<Entry> DecodeEntry(std::string_view payload) {
  using enum EntryType;
  if (payload.starts_with(static_cast<char>(kAppend))) {
    return DecodeAppend(payload);
  }
  if (payload.size() < sizeof(ChangeFields)) return std::nullopt;
  const auto [type, flag, reserved, log_id, position, token, time, settings] =
      pmem::Load<ChangeFields>(payload.data());
  const std::string_view name = payload.substr(sizeof(ChangeFields));
  switch (type) {
    case kAppend:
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
  }
  return std::nullopt;
}

std::string EncodeEntry(const Entry& entry) {
  using enum EntryType;
  return VisitEntry(
      entry,
      [](const AppendEntry& e) {
        std::string payload(e.size(), '\0');
        e.Encode(payload.data());
        return payload;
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
      [](const SetCursorEntry& e) {
        return Change(kSetCursor,
                      {.flag = e.holds,
                       .log_id = e.log_id,
                       .position = {.lsn = e.next_lsn},
                       .token = e.owner},
                      e.name);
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
      [](const OneOf<CreateLogEntry, UpdateLogEntry, DeleteLogEntry, FenceEntry,
                     TrimEntry, SetCursorEntry, DeleteCursorEntry,
                     DeleteProducerEntry, ExpireProducersEntry,
                     RedateEntry> auto&) {
        return std::span<const AppendEntry>();
      });
}

bool FreesSpace(const Entry& entry) {
  return VisitEntry(
      entry, [](const OneOf<DeleteLogEntry, TrimEntry> auto&) { return true; },
      [](const OneOf<AppendEntry, CreateLogEntry, UpdateLogEntry, FenceEntry,
                     SetCursorEntry, DeleteCursorEntry, DeleteProducerEntry,
                     ExpireProducersEntry, RedateEntry> auto&) {
        return false;
      });
}

}  // namespace firmlog::engine
