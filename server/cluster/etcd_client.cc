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
// About what etcd allows itself for a commit.
constexpr std::chrono::seconds kLongEtcdTimeout{8};
// etcd hangs up on a client that pings more often than every 5 seconds.
constexpr std::chrono::seconds kEtcdPatience{10};

}  // namespace

EtcdClient::EtcdClient(const Options& options)
    : key_("/firmlog/groups/" + options.group),
      failover_timeout_(options.protocol.timeout),
      least_timeout_(std::max<replication::Duration>(failover_timeout_ / 2,
                                                     kLeastEtcdTimeout)),
      timeout_(least_timeout_) {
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
  const replication::Duration timeout = timeout_.load();
  context.set_deadline(std::chrono::system_clock::now() + timeout);
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  const grpc::Status status = call(*endpoint.stub, context);
  if (status.ok()) return absl::OkStatus();
  if (status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED &&
      ++timeouts_ % endpoints_.size() == 0 && timeout < kLongEtcdTimeout) {
    timeout_ = 2 * timeout;
  }
  turn_.compare_exchange_strong(turn, turn + 1);
  return absl::UnavailableError(absl::StrFormat(
      "etcd at %s: %s", endpoint.address, status.error_message()));
}

EtcdClient::Reply EtcdClient::RecordIn(
    const etcdserverpb::RangeResponse& range,
    const etcdserverpb::ResponseHeader& header) const {
  if (range.kvs().empty())
    return replication::VersionedRecord{.cluster = header.cluster_id()};
  auto record = ParseRecord(range.kvs(0).value());
  if (!record.ok()) {
    return absl::FailedPreconditionError(
        absl::StrFormat("cannot use the group's record %s in etcd: %s", key_,
                        record.status().message()));
  }
  return replication::VersionedRecord{range.kvs(0).mod_revision(),
                                      *std::move(record), header.cluster_id()};
}

EtcdClient::Reply EtcdClient::Read(const std::stop_token& stop) {
  etcdserverpb::RangeRequest request;
  request.set_key(key_);
  etcdserverpb::RangeResponse response;
  FIRMLOG_RETURN_IF_ERROR(
      Call(stop, [&](Stub& stub, grpc::ClientContext& context) {
        return stub.Range(&context, request, &response);
      }));
  return RecordIn(response, response.header());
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
    return replication::VersionedRecord{response.header().revision(), record,
                                        response.header().cluster_id()};
  }
  if (response.responses().empty()) {
    return absl::InternalError("etcd refused a swap, and gave no record");
  }
  return RecordIn(response.responses(0).range(), response.header());
}

// etcd checks a swap's rights and room, and commits it, before it compares. So
// one that cannot match meets all that a real one would.
absl::Status EtcdClient::Probe(const std::stop_token& stop) {
  const auto start = std::chrono::steady_clock::now();
  FIRMLOG_RETURN_IF_ERROR(Swap(/*expected_revision=*/-1, {}, stop).status());
  const auto took = std::chrono::steady_clock::now() - start;
  if (took < least_timeout_ / 2) {
    timeout_ = least_timeout_;
    timeouts_ = 0;
  }
  if (took <= std::max(failover_timeout_, least_timeout_))
    return absl::OkStatus();
  return absl::DeadlineExceededError(
      "a swap takes longer than the fail-over timeout");
}

}  // namespace firmlog::cluster
