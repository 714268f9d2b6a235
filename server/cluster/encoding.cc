#include "server/cluster/encoding.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "pmem/digest.h"
#include "server/engine/format/levels.h"

namespace firmlog::cluster {
namespace {

using replication::GroupRecord;

uint32_t ChecksumOf(const replication::Append& append) {
  return pmem::Crc32c(pmem::SeedFrom(append.previous), append.entries);
}

void EncloseBody(replication::Append& append, peer::Envelope& envelope) {
  peer::Append& out = *envelope.mutable_append();
  for (const engine::EpochStart& start : append.history) {
    peer::Append::EpochStart& added = *out.add_history();
    added.set_epoch(start.epoch);
    added.set_sequence(start.sequence);
  }
  out.set_previous(append.previous);
  out.set_checksum(ChecksumOf(append));
  out.set_entries(std::move(append.entries));
  out.set_committed(append.committed);
  out.set_all_have(append.all_have);
  out.set_round(append.round);
  out.set_attempt(append.attempt);
  out.set_boot(append.boot);
  out.set_catch_up_to(append.catch_up_to);
  out.set_reseed(append.reseed);
  out.set_canvass(append.canvass);
  out.set_stranded(append.stranded);
  if (!append.clock.has_value()) return;
  out.mutable_clock()->set_time(append.clock->time);
  for (const engine::ClockState::Skip& skip : append.clock->skips) {
    if (skip.size() == 0) break;
    peer::Clock::Skip& added = *out.mutable_clock()->add_skips();
    added.set_from(skip.from);
    added.set_to(skip.to);
  }
}

void EncloseBody(const replication::Ack& ack, peer::Envelope& envelope) {
  peer::Ack& out = *envelope.mutable_ack();
  out.set_member_id(ack.member_id);
  out.set_boot(ack.boot);
  out.set_aligned(ack.aligned);
  out.set_received(ack.received);
  out.set_durable(ack.durable);
  out.set_round(ack.round);
  out.set_missed_attempt(ack.missed_attempt);
  out.set_leaving(ack.leaving);
  out.set_level(ack.level);
  out.set_shortage(static_cast<uint32_t>(ack.shortage));
  out.set_cannot_copy(ack.cannot_copy);
  out.set_lacks_etcd(ack.lacks_etcd);
}

void EncloseBody(const replication::Report& report, peer::Envelope& envelope) {
  peer::Report& out = *envelope.mutable_report();
  out.set_member_id(report.member_id);
  out.set_last_epoch(report.synced_epoch);
  out.set_end(report.end);
  out.set_committed(report.committed);
  out.set_in_sync_since(report.in_sync_since);
  out.set_suspect(report.suspect);
  out.set_vouched(report.vouched);
  out.set_fresh(report.fresh);
  out.set_lacks_etcd(report.lacks_etcd);
  out.set_abstains(report.abstains);
}

absl::StatusOr<engine::ClockState> ExtractClock(const peer::Clock& in) {
  engine::ClockState clock{.time = in.time()};
  for (int i = 0; i < std::min<int>(in.skips_size(), clock.skips.size()); ++i) {
    clock.skips[i] = {in.skips(i).from(), in.skips(i).to()};
  }
  if (!clock.IsPossible())
    return absl::InvalidArgumentError("its time is impossible");
  return clock;
}

absl::StatusOr<replication::Append> ExtractAppend(peer::Append& in) {
  replication::Append append{.previous = in.previous(),
                             .entries = std::move(*in.mutable_entries()),
                             .committed = in.committed(),
                             .all_have = in.all_have(),
                             .round = in.round(),
                             .attempt = in.attempt(),
                             .boot = in.boot(),
                             .catch_up_to = in.catch_up_to(),
                             .reseed = in.reseed(),
                             .canvass = in.canvass(),
                             .stranded = in.stranded()};
  if (ChecksumOf(append) != in.checksum()) {
    return absl::DataLossError("its entries do not match their checksum");
  }
  for (const peer::Append::EpochStart& start : in.history()) {
    append.history.push_back({start.epoch(), start.sequence()});
  }
  if (in.has_clock()) {
    FIRMLOG_ASSIGN_OR_RETURN(append.clock, ExtractClock(in.clock()));
  }
  return append;
}

std::optional<pmem::StoreId> StoreIdFromUuid(const std::string& text) {
  const std::string bytes =
      absl::HexStringToBytes(absl::StrReplaceAll(text, {{"-", ""}}));
  pmem::StoreId id{};
  std::memcpy(id.data(), bytes.data(), std::min(id.size(), bytes.size()));
  return pmem::FormatStoreId(id) == text ? std::optional(id) : std::nullopt;
}

// What the protocol takes for granted.
absl::Status CheckRecord(const GroupRecord& record) {
  std::set<std::string> names;
  for (const replication::Member& member : record.members) {
    FIRMLOG_RETURN_IF_ERROR(CheckMemberName(member.name));
    if (!names.insert(member.name).second ||
        member.client_address.size() > kMaxAddressBytes) {
      return absl::InvalidArgumentError(
          member.name + " is listed twice, or has too long an address");
    }
  }
  const bool all_listed = std::ranges::all_of(
      record.in_sync,
      [&names](const auto& member) { return names.erase(member.name) == 1; });
  if (!all_listed || record.in_sync.empty() || record.min_in_sync == 0 ||
      record.members.size() > replication::kMaxMembers) {
    return absl::InvalidArgumentError(
        "its members, in_sync and min_in_sync do not agree");
  }
  return absl::OkStatus();
}

}  // namespace

void Enclose(replication::Message message, peer::Envelope& envelope) {
  envelope.set_store_id(message.store_id.data(), message.store_id.size());
  envelope.set_sender(std::move(message.from));
  envelope.set_epoch(message.epoch);
  std::visit([&](auto& body) { EncloseBody(body, envelope); }, message.body);
}

absl::StatusOr<replication::Message> Extract(peer::Envelope& envelope) {
  FIRMLOG_RETURN_IF_ERROR(CheckMemberName(envelope.sender()));
  replication::Message message{.from = envelope.sender(),
                               .epoch = envelope.epoch()};
  if (envelope.store_id().size() != message.store_id.size()) {
    return absl::InvalidArgumentError("it names no store");
  }
  std::ranges::copy(envelope.store_id(), message.store_id.begin());
  if (envelope.has_append()) {
    FIRMLOG_ASSIGN_OR_RETURN(message.body,
                             ExtractAppend(*envelope.mutable_append()));
  } else if (envelope.has_ack()) {
    const peer::Ack& in = envelope.ack();
    message.body = replication::Ack{
        .member_id = in.member_id(),
        .boot = in.boot(),
        .aligned = in.aligned(),
        .received = in.received(),
        .durable = in.durable(),
        .round = in.round(),
        .missed_attempt = in.missed_attempt(),
        .leaving = in.leaving(),
        .level = std::max(in.level(), engine::kFirstLevel),
        .shortage = static_cast<engine::Shortage>(
            std::min(in.shortage(),
                     static_cast<uint32_t>(engine::Shortage::kOfRecords))),
        .cannot_copy = in.cannot_copy(),
        .lacks_etcd = in.lacks_etcd()};
  } else if (envelope.has_report()) {
    const peer::Report& in = envelope.report();
    message.body = replication::Report{.member_id = in.member_id(),
                                       .synced_epoch = in.last_epoch(),
                                       .end = in.end(),
                                       .committed = in.committed(),
                                       .in_sync_since = in.in_sync_since(),
                                       .suspect = in.suspect(),
                                       .vouched = in.vouched(),
                                       .fresh = in.fresh(),
                                       .lacks_etcd = in.lacks_etcd(),
                                       .abstains = in.abstains()};
  } else {
    return absl::InvalidArgumentError("it is of an unknown kind");
  }
  return message;
}

std::string FormatRecord(const GroupRecord& record) {
  peer::GroupRecord out;
  out.set_store_id(pmem::FormatStoreId(record.store_id));
  out.set_epoch(record.epoch);
  out.set_leader(record.leader);
  for (const replication::Member& member : record.members) {
    peer::GroupRecord::Member& added = *out.add_members();
    added.set_name(member.name);
    added.set_peer_address(member.peer_address);
    added.set_client_address(member.client_address);
    added.set_level(member.level);
    added.set_kafka_address(member.kafka_address);
  }
  for (const replication::Incarnation& member : record.in_sync) {
    peer::GroupRecord::Incarnation& added = *out.add_in_sync();
    added.set_name(member.name);
    added.set_id(member.id);
  }
  out.set_min_in_sync(record.min_in_sync);
  out.set_keeps_majority(record.keeps_majority);
  out.set_in_sync_since(record.in_sync_since);
  out.set_required_version(record.required_version);

  google::protobuf::util::JsonPrintOptions style;
  style.preserve_proto_field_names = true;
  std::string text;
  FIRMLOG_CHECK(
      google::protobuf::util::MessageToJsonString(out, &text, style).ok());
  return text;
}

absl::StatusOr<GroupRecord> ParseRecord(const std::string& text) {
  peer::GroupRecord in;
  google::protobuf::util::JsonParseOptions lenient;
  lenient.ignore_unknown_fields = true;
  const auto parsed =
      google::protobuf::util::JsonStringToMessage(text, &in, lenient);
  if (!parsed.ok()) {
    return absl::InvalidArgumentError(Quote(std::string(parsed.message())));
  }
  if (in.required_version() > engine::kLatestLevel) {
    return absl::FailedPreconditionError(
        absl::StrFormat("its required_version is %d, and this firmlogd knows "
                        "only %d: upgrade it",
                        in.required_version(), engine::kLatestLevel));
  }
  const std::optional<pmem::StoreId> store_id = StoreIdFromUuid(in.store_id());
  if (!store_id) return absl::InvalidArgumentError("store_id is not a UUID");
  GroupRecord record{.store_id = *store_id,
                     .epoch = in.epoch(),
                     .leader = in.leader(),
                     .min_in_sync = in.min_in_sync(),
                     .keeps_majority = in.keeps_majority(),
                     .in_sync_since = in.in_sync_since(),
                     .required_version = in.required_version()};
  for (const peer::GroupRecord::Member& member : in.members()) {
    record.members.push_back({member.name(), member.peer_address(),
                              member.client_address(), member.level(),
                              member.kafka_address()});
  }
  for (const peer::GroupRecord::Incarnation& member : in.in_sync()) {
    record.in_sync.push_back({member.name(), member.id()});
  }
  std::ranges::sort(record.in_sync);
  FIRMLOG_RETURN_IF_ERROR(CheckRecord(record));
  return record;
}

}  // namespace firmlog::cluster
