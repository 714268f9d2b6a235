// Reads and swaps a group's record in etcd.

#ifndef FIRMLOG_SERVER_CLUSTER_ETCD_CLIENT_H_
#define FIRMLOG_SERVER_CLUSTER_ETCD_CLIENT_H_

#include <atomic>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "etcd.grpc.pb.h"
#include "server/cluster/options.h"

namespace firmlog::cluster {

// Each call blocks for one request to one endpoint, and after a failure the
// next goes to another. Thread-safe.
class EtcdClient {
 public:
  using Reply = absl::StatusOr<replication::VersionedRecord>;

  explicit EtcdClient(const Options& options);

  Reply Read(const std::stop_token& stop);
  // Gives the record as it is afterwards, whether or not it was swapped.
  Reply Swap(int64_t expected_revision, const replication::GroupRecord& record,
             const std::stop_token& stop);

  // Whether a swap would be taken, and in good time. It changes nothing.
  absl::Status Probe(const std::stop_token& stop);

 private:
  using Stub = etcdserverpb::KV::Stub;

  struct Endpoint {
    std::string address;
    std::unique_ptr<Stub> stub;
  };

  absl::Status Call(
      const std::stop_token& stop,
      absl::FunctionRef<grpc::Status(Stub&, grpc::ClientContext&)> call);
  Reply RecordIn(const etcdserverpb::RangeResponse& range,
                 const etcdserverpb::ResponseHeader& header) const;

  const std::string key_;
  const replication::Duration failover_timeout_;
  const replication::Duration least_timeout_;
  // It grows while every endpoint is too slow for it.
  std::atomic<replication::Duration> timeout_;
  std::atomic<size_t> timeouts_ = 0;  // Since the last good probe.
  std::vector<Endpoint> endpoints_;
  std::atomic<size_t> turn_ = 0;
};

}  // namespace firmlog::cluster

#endif  // FIRMLOG_SERVER_CLUSTER_ETCD_CLIENT_H_
