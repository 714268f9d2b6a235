// The daemon's own decoders of appends and settlements, beside protobuf's.

#include "firmlog/records.h"
#include "firmlog/v1/firmlog.pb.h"
#include "pmem/check.h"
#include "proto/convert.h"
#include "server/grpc/wire.h"
#include "server/wire/append_decoder.h"
#include "server/wire/work_decoder.h"
#include "tests/fuzz/target.h"

namespace firmlog::fuzz {
namespace {

std::vector<std::string> WireSeeds() {
  v1::AppendSessionRequest session;
  v1::AppendRequest& batch = *session.add_batches();
  batch.set_log("orders");
  batch.set_producer("p");
  batch.set_sequence(300);
  batch.set_expected_key_lsn(0);
  batch.add_records()->set_body("bare");
  v1::Record& record = *batch.add_records();
  record.set_key("key");
  record.set_writer_time_unix_nanos(-1);
  record.add_headers()->set_name("name");
  record.mutable_headers(0)->set_value("value");
  v1::AppendRequest& numbered = *session.add_batches();
  numbered.set_client_id("sixteen bytes...");
  numbered.set_batch_number(3);
  numbered.set_answered_below(1);
  numbered.set_after_batch(2);
  numbered.set_resent(true);
  v1::AppendRequest& part = *numbered.mutable_commit()->add_appends();
  part.set_log("orders");
  *part.add_records() = record;
  v1::SetCursorRequest& move = *numbered.mutable_commit()->add_cursors();
  move.set_log("in");
  move.set_cursor("c");
  move.set_expected_next_lsn(0);
  move.set_holds(true);
  return {session.SerializeAsString()};
}

void CheckAlike(const engine::AppendPart& ours,
                const v1::AppendRequest& theirs) {
  std::string packed;
  for (const v1::Record& record : theirs.records()) {
    std::vector<HeaderView> headers;
    for (const v1::Header& header : record.headers()) {
      headers.push_back({header.name(), header.value()});
    }
    std::optional<int64_t> time;
    if (record.has_writer_time_unix_nanos())
      time = record.writer_time_unix_nanos();
    FIRMLOG_CHECK(
        PackRecord(record.body(), record.key(), headers, packed, time).ok());
  }
  FIRMLOG_CHECK(
      ours.records == packed && ours.log.name == theirs.log() &&
      ours.log.id == theirs.log_id() && ours.producer == theirs.producer() &&
      ours.sequence == theirs.sequence() &&
      ours.fence_token == theirs.fence_token() &&
      ours.expected_next_lsn == theirs.expected_next_lsn() &&
      ours.expected_key_lsn.has_value() == theirs.has_expected_key_lsn() &&
      ours.expected_key_lsn.value_or(0) == theirs.expected_key_lsn());
}

void CheckAlike(const engine::CursorMove& ours,
                const v1::SetCursorRequest& theirs) {
  const CursorUpdate update = FromProto(theirs);
  FIRMLOG_CHECK(
      ours.log.name == theirs.log() && ours.log.id == theirs.log_id() &&
      ours.name == theirs.cursor() && ours.update.next_lsn == update.next_lsn &&
      ours.update.expected_next_lsn == update.expected_next_lsn &&
      ours.update.holds == update.holds &&
      ours.update.fence_token == update.fence_token);
}

bool DecodesAlike(std::string_view message) {
  server::AppendDecoder decoder;
  decoder.Reset(message.size());
  CopiedRequest ours;
  decoder.DecodeAppend(message, ours);
  v1::AppendRequest theirs;
  if (!ours.status.ok() ||
      !theirs.ParseFromArray(message.data(),
                             static_cast<int>(message.size()))) {
    return false;
  }
  theirs.mutable_client_id()->resize(sizeof(ours.stamp.client));
  FIRMLOG_CHECK(ours.resume == theirs.resume() &&
                pmem::BytesOf(ours.stamp.client) == theirs.client_id() &&
                ours.stamp.number == theirs.batch_number() &&
                ours.stamp.answered_below == theirs.answered_below() &&
                ours.after_batch == theirs.after_batch() &&
                ours.resent == theirs.resent() &&
                (ours.commit != nullptr) == theirs.has_commit());
  if (ours.commit == nullptr) {
    CheckAlike(ours, theirs);
    return true;
  }
  const auto check_each = [](const auto& our_parts, const auto& their_parts) {
    FIRMLOG_CHECK(std::ssize(our_parts) == their_parts.size());
    for (int i = 0; i < their_parts.size(); ++i) {
      CheckAlike(our_parts[i], their_parts[i]);
    }
  };
  check_each(ours.commit->appends, theirs.commit().appends());
  check_each(ours.commit->cursors, theirs.commit().cursors());
  return true;
}

bool RunWire(std::string_view input) {
  std::vector<std::string_view> batches;
  bool accepted = server::SplitSessionRequest(input, batches).ok();
  for (const std::string_view batch : batches) accepted &= DecodesAlike(batch);
  return accepted;
}

std::vector<std::string> WorkSeeds() {
  v1::WorkRequest request;
  request.mutable_worker()->set_log("in");
  request.mutable_worker()->set_queue("q");
  request.mutable_worker()->set_id("sixteen bytes...");
  request.set_capacity(3);
  request.add_held()->set_token(7);
  v1::Settlement& settlement = *request.add_settlements();
  settlement.set_lsn(300);
  settlement.set_token(8);
  settlement.set_verdict(v1::VERDICT_RETRY);
  settlement.set_error("why");
  settlement.set_delay_millis(0);
  v1::AppendRequest& part = *settlement.mutable_commit()->add_appends();
  part.set_log("out");
  part.add_records()->set_body("result");
  *request.add_settlements() = settlement;
  return {request.SerializeAsString()};
}

bool RunWork(std::string_view input) {
  security::Guard guard;
  security::Caller caller(guard, {});
  server::WorkRequest ours;
  v1::WorkRequest theirs;
  if (!ours.Decode(input, caller).ok() ||
      !theirs.ParseFromArray(input.data(), static_cast<int>(input.size())))
    return false;
  FIRMLOG_CHECK(ours.capacity.has_value() == theirs.has_capacity() &&
                ours.capacity.value_or(0) == theirs.capacity() &&
                std::ssize(ours.held) == theirs.held_size() &&
                std::ssize(ours.settlements) == theirs.settlements_size());
  for (int i = 0; i < theirs.settlements_size(); ++i) {
    const engine::Settlement& our = ours.settlements[i];
    const v1::Settlement& their = theirs.settlements(i);
    FIRMLOG_CHECK(our.lease.lsn == their.lsn() &&
                  our.lease.token == their.token());
    if (!our.status.ok()) continue;
    FIRMLOG_CHECK(static_cast<int>(our.verdict) ==
                      std::max<int>(their.verdict(), v1::VERDICT_DONE) &&
                  their.error().starts_with(our.error) &&
                  our.delay_millis.has_value() == their.has_delay_millis() &&
                  (our.commit != nullptr) == their.has_commit());
    for (int part = 0; part < their.commit().appends_size(); ++part) {
      CheckAlike(our.commit->appends.at(part), their.commit().appends(part));
    }
  }
  return true;
}

}  // namespace

const Target kWire = {"wire", WireSeeds, RunWire};
const Target kWork = {"work", WorkSeeds, RunWork};

}  // namespace firmlog::fuzz
