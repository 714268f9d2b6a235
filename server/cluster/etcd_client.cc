#include "server/cluster/etcd_client.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "server/cluster/channels.h"
#include "server/cluster/encoding.h"

namespace firmlog::cluster {
namespace {

constexpr std::chrono::milliseconds kLeastEtcdTimeout{300};
// etcd hangs up on a client that pings more often than every 5 seconds.
constexpr std::chrono::seconds kEtcdPatience{10};

}  // namespace

EtcdClient::EtcdClient(const Options& options)
    : key_("/firmlog/groups/" + options.group),
      timeout_(std::max<replication::Duration>(options.protocol.timeout / 2,
                                               kLeastEtcdTimeout)) {
  for (const std::string& address : options.etcd_endpoints) {
    endpoints_.push_back(
        {address, etcdserverpb::KV::NewStub(
                      OpenChannel(address, options.etcd_tls, kEtcdPatience))});
  }
}

absl::Status EtcdClient::Call(
    const std::stop_token& stop,
    absl::FunctionRef<grpc::Status(Stub&, grpc::ClientContext&)> call) {
  size_t turn = turn_.load();
  const Endpoint& endpoint = endpoints_[turn % endpoints_.size()];
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + timeout_);
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  const grpc::Status status = call(*endpoint.stub, context);
  if (status.ok()) return absl::OkStatus();
  turn_.compare_exchange_strong(turn, turn + 1);
  return absl::UnavailableError(absl::StrFormat(
      "etcd at %s: %s", endpoint.address, status.error_message()));
}

EtcdClient::Reply EtcdClient::RecordIn(
    const etcdserverpb::RangeResponse& range) const {
  if (range.kvs().empty()) return replication::VersionedRecord();
  auto record = ParseRecord(range.kvs(0).value());
  if (!record.ok()) {
    return absl::FailedPreconditionError(
        absl::StrFormat("cannot use the group's record %s in etcd: %s", key_,
                        record.status().message()));
  }
  return replication::VersionedRecord{range.kvs(0).mod_revision(),
                                      *std::move(record)};
}

EtcdClient::Reply EtcdClient::Read(const std::stop_token& stop) {
  etcdserverpb::RangeRequest request;
  request.set_key(key_);
  etcdserverpb::RangeResponse response;
  FIRMLOG_RETURN_IF_ERROR(
      Call(stop, [&](Stub& stub, grpc::ClientContext& context) {
        return stub.Range(&context, request, &response);
      }));
  return RecordIn(response);
}

EtcdClient::Reply EtcdClient::Swap(int64_t expected_revision,
                                   const replication::GroupRecord& record,
                                   const std::stop_token& stop) {
  etcdserverpb::TxnRequest request;
  etcdserverpb::Compare& compare = *request.add_compare();
  compare.set_target(etcdserverpb::Compare::MOD);
  compare.set_key(key_);
  compare.set_mod_revision(expected_revision);
  etcdserverpb::PutRequest& put = *request.add_success()->mutable_put();
  put.set_key(key_);
  put.set_value(FormatRecord(record));
  request.add_failure()->mutable_range()->set_key(key_);

  etcdserverpb::TxnResponse response;
  FIRMLOG_RETURN_IF_ERROR(
      Call(stop, [&](Stub& stub, grpc::ClientContext& context) {
        return stub.Txn(&context, request, &response);
      }));
  if (response.succeeded()) {
    return replication::VersionedRecord{response.header().revision(), record};
  }
  if (response.responses().empty()) {
    return absl::InternalError("etcd refused a swap, and gave no record");
  }
  return RecordIn(response.responses(0).range());
}

}  // namespace firmlog::cluster
