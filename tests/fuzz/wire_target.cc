// The daemon's own decoder of append requests, beside protobuf's.

#include "firmlog/records.h"
#include "firmlog/v1/firmlog.pb.h"
#include "pmem/check.h"
#include "server/grpc/wire.h"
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
  return {session.SerializeAsString()};
}

bool DecodesAlike(std::string_view message) {
  std::string bytes;
  bytes.reserve(server::MaxDecodedBytes(message.size()));
  CopiedRequest ours;
  server::DecodeAppend(message, bytes, ours);
  v1::AppendRequest theirs;
  if (!ours.status.ok() ||
      !theirs.ParseFromArray(message.data(),
                             static_cast<int>(message.size()))) {
    return false;
  }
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
      ours.expected_key_lsn.value_or(0) == theirs.expected_key_lsn() &&
      ours.resume == theirs.resume());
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
