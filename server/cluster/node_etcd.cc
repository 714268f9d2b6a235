// Node: the thread that takes the protocol's requests to etcd.

#include <pthread.h>

#include <utility>

#include "absl/strings/str_format.h"
#include "server/cluster/etcd_client.h"
#include "server/cluster/node.h"

namespace firmlog::cluster {
namespace {

constexpr std::chrono::seconds kComplaintInterval{30};
constexpr int kReadsPerProbe = 10;

}  // namespace

void Node::ReadRecord() { AskEtcd({run_.load()}); }

void Node::SwapRecord(int64_t expected_revision,
                      const replication::GroupRecord& record) {
  AskEtcd({run_.load(), expected_revision, record});
}

// Any request that this replaces is from an earlier run.
void Node::AskEtcd(EtcdRequest request) {
  const std::lock_guard lock(mutex_);
  etcd_request_ = std::move(request);
  changed_.notify_all();
}

void Node::RunEtcdRequests(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "etcd");
  for (int reads = 0;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [this] { return etcd_request_.has_value(); });
    const std::optional<EtcdRequest> request =
        std::exchange(etcd_request_, std::nullopt);
    if (stop.stop_requested() || !request.has_value()) return;
    lock.unlock();

    const EtcdReply reply =
        request->record.has_value()
            ? etcd_->Swap(request->expected_revision, *request->record, stop)
            : etcd_->Read(stop);
    if (stop.stop_requested()) return;
    NoteEtcdReply(reply);
    if (reply.ok() && request->record == reply->record)
      NudgeLeader(reply->record);
    Post(
        [this, reply](replication::Protocol& protocol) {
          protocol.OnEtcdReply(reply.ok() ? std::optional(*reply)
                                          : std::nullopt);
          Remember(protocol.Status());
        },
        request->run);
    if (reply.ok() && !request->record && ++reads == kReadsPerProbe) {
      reads = 0;
      ProbeEtcd(stop);
    }
  }
}

void Node::ProbeEtcd(const std::stop_token& stop) {
  const absl::Status probe = etcd_->Probe(stop);
  if (stop.stop_requested()) return;
  {
    const std::lock_guard lock(mutex_);
    probe_ = probe;
  }
  if (!probe.ok()) Complain(EtcdProblem({}));
}

std::string Node::EtcdProblem(const Status& status) const {
  const std::lock_guard lock(mutex_);
  if (!status.etcd_fault.empty() || probe_.ok()) return status.etcd_fault;
  return absl::StrFormat("etcd can be read, but not changed in good time: %s",
                         probe_.message());
}

// A successor, or the leader of a newcomer, would learn of this member's swap
// only at its next regular read. A message of no epoch brings that forward.
void Node::NudgeLeader(const replication::GroupRecord& record) {
  const std::string& self = options_.protocol.self.name;
  const replication::Member* const leader = record.Find(record.leader);
  if (leader == nullptr || leader->name == self) return;
  Send(*leader, {record.store_id, self, /*epoch=*/0, replication::Report{}});
}

void Node::NoteEtcdReply(const EtcdReply& reply) {
  if (!reply.ok()) return Complain(std::string(reply.status().message()));
  const std::lock_guard lock(mutex_);
  if (reply->revision != 0) latest_ = *reply;
}

Node::EtcdReply Node::ReadFromAnyEndpoint(const std::stop_token& stop) {
  EtcdReply reply = etcd_->Read(stop);
  for (size_t i = 1; i < options_.etcd_endpoints.size() && !reply.ok(); ++i) {
    reply = etcd_->Read(stop);
  }
  if (!stop.stop_requested()) NoteEtcdReply(reply);
  return reply;
}

void Node::Complain(const std::string& message) {
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  if (now < complain_at_) return;
  complain_at_ = now + kComplaintInterval;
  options_.warn(message);
}

}  // namespace firmlog::cluster
