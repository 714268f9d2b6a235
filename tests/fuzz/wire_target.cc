// The daemon's own decoder of append requests, beside protobuf's.

#include "firmlog/records.h"
#include "firmlog/v1/firmlog.pb.h"
#include "pmem/check.h"
#include "proto/convert.h"
#include "server/grpc/wire.h"
#include "server/wire/append_decoder.h"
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
    FIRMLOG_CHECK(
        PackRecord(record.body(), record.key(), headers, packed).ok());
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

}  // namespace

const Target kWire = {"wire", WireSeeds, RunWire};

}  // namespace firmlog::fuzz
