#include "server/cluster/node.h"

#include <future>

#include "firmlog/error.h"
#include "pmem/check.h"
#include "proto/convert.h"
#include "server/cluster/etcd_client.h"
#include "server/engine/store/replica_file.h"

namespace firmlog::cluster {
namespace {

using replication::Protocol;

constexpr std::chrono::seconds kAskTimeout{1};
constexpr char kStalled[] = "its disk has stalled";

absl::Status StoreNotOpen() {
  return Refusal(Reason::kUnavailable, "this member's store is not open");
}

// Whether the others would wait for this member if it went now.
bool IsStillNeeded(const Node::Status& status, const std::string& name) {
  const replication::GroupRecord& record = status.record;
  if (status.role == replication::Role::kLeader) {
    return record.in_sync.size() > 1;
  }
  return record.IsInSync({name, status.member_id}) &&
         record.in_sync.size() > record.min_in_sync;
}

}  // namespace

Node::Node(Options options, pmem::Medium& medium, engine::Options store)
    : options_(std::move(options)),
      medium_(medium),
      store_(std::move(store)),
      copier_(medium_, store_, options_.protocol.timeout),
      etcd_(std::make_unique<EtcdClient>(options_)) {}

Node::~Node() = default;

absl::StatusOr<std::unique_ptr<Node>> Node::Start(Options options,
                                                  pmem::Medium& medium,
                                                  engine::Options store) {
  InitGrpcProcess();
  options.protocol.self.level = engine::kLatestLevel;
  std::unique_ptr<Node> node(
      new Node(std::move(options), medium, std::move(store)));
  FIRMLOG_ASSIGN_OR_RETURN(
      node->network_,
      PeerNetwork::Start(node->options_,
                         {std::bind_front(&Node::Deliver, node.get()),
                          std::bind_front(&Node::OpenSnapshot, node.get())}));
  node->etcd_thread_ =
      std::jthread(std::bind_front(&Node::RunEtcdRequests, node.get()));
  return node;
}

engine::Replication* Node::BeginRun() {
  const std::lock_guard lock(run_mutex_);
  replication::Environment& environment = *this;
  driver_ = std::make_unique<replication::Driver>(
      options_.protocol, environment, /*boot=*/engine::NewMemberId());
  return driver_.get();
}

void Node::Attach(engine::Engine& engine) {
  const std::lock_guard lock(run_mutex_);
  engine_ = &engine;
  engine_->Wake();
}

std::optional<replication::Restart> Node::AwaitRestart(
    const std::stop_token& stop) {
  may_copy_.store(copier_.IsDue());
  RenewStatus();
  KeepLinksOpen();
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop, options_.protocol.heartbeat(),
                    [this] { return restart_.has_value(); });
  if (stop.stop_requested()) return std::nullopt;
  return std::exchange(restart_, std::nullopt);
}

// So that no election waits for a name's lookup, or for a dead address.
void Node::KeepLinksOpen() {
  const replication::GroupRecord record = LastStatus().record;
  const std::string& self = options_.protocol.self.name;
  if (record.Find(self) == nullptr) return;
  for (const replication::Member& member : record.members) {
    if (member.name != self) network_->Connect(member);
  }
}

// A sequencer that is stuck in a write can say nothing for itself.
void Node::RenewStatus() {
  std::unique_lock lock(mutex_);
  if (!status_asked_at_.has_value()) {
    status_asked_at_ = std::chrono::steady_clock::now();
    lock.unlock();
    Post([this](const Protocol& protocol) { Remember(protocol.Status()); });
  } else if (Silence() > options_.protocol.lag_limit()) {
    lock.unlock();
    const absl::Status refusal = RefusalBecause(kStalled);
    WithEngine([&](engine::Engine& engine) { engine.DismissReaders(refusal); });
  }
}

std::chrono::nanoseconds Node::Silence() const {
  if (!status_asked_at_.has_value()) return {};
  return std::chrono::steady_clock::now() - *status_asked_at_;
}

bool Node::IsStuck() const {
  const std::lock_guard lock(mutex_);
  return Silence() > 2 * options_.protocol.lag_limit();
}

absl::Status Node::RefusalBecause(const std::string& cause) const {
  return Refusal(Reason::kNotLeader,
                 options_.protocol.self.name + " is not the leader: " + cause);
}

void Node::Detach() {
  holdings_ = {};
  WithEngine([this](engine::Engine& engine) {
    holdings_ =
        engine.ListHoldings(PeerNetwork::kMaxHeldSegments).value_or(holdings_);
  });
  const std::scoped_lock lock(run_mutex_, mutex_);
  ++run_;
  engine_ = nullptr;
  driver_.reset();
  for (auto& snapshot : snapshots_) snapshot.reset();
  status_asked_at_.reset();
  earlier_elections_won_ += std::exchange(status_, {}).elections_won;
}

// The source holds no lock between chunks, so a slow receiver never holds up a
// restart.
absl::StatusOr<PeerNetwork::ChunkSource> Node::OpenSnapshot(
    const std::string& store, PeerNetwork::HeldSegments held,
    engine::Form last_form) {
  const std::shared_lock running(run_mutex_);
  if (engine_ == nullptr) return StoreNotOpen();
  if (engine_->GetInfo().store_id != store) {
    return Refusal(Reason::kInvalidArgument, "it has another store");
  }
  FIRMLOG_ASSIGN_OR_RETURN(auto taken, engine_->TakeSnapshot(held, last_form));
  const std::lock_guard lock(mutex_);
  const auto place = snapshots_.insert(snapshots_.end(), std::move(taken));
  const auto close = [this, place](std::unique_ptr<engine::Snapshot>* own) {
    const std::shared_lock still_running(run_mutex_);
    own->reset();
    const std::lock_guard listed(mutex_);
    snapshots_.erase(place);
  };
  const std::shared_ptr<std::unique_ptr<engine::Snapshot>> own(&*place, close);
  return [this, own] { return NextChunk(*own); };
}

absl::StatusOr<std::string> Node::NextChunk(
    const std::unique_ptr<engine::Snapshot>& snapshot) {
  std::shared_lock running(run_mutex_);
  if (snapshot == nullptr) return StoreNotOpen();
  if (snapshot->done()) return "";
  absl::StatusOr<std::string> chunk = snapshot->Next();
  const bool padded = snapshot->padded();
  running.unlock();
  if (!padded || !GiveWayToAnIntactCopy()) return chunk;
  return Refusal(Reason::kUnavailable,
                 "its archive is damaged, so it is handing over");
}

// The lead goes round those in sync. If it comes back and nobody has joined
// them, each has some damage, and a copy with it is the best there is.
bool Node::GiveWayToAnIntactCopy() {
  const Status status = LastStatus();
  if (status.role != replication::Role::kLeader) return true;
  const replication::GroupRecord& record = status.record;
  if (record.in_sync.size() < 2) return false;
  const auto now = std::chrono::steady_clock::now();
  {
    const std::lock_guard lock(mutex_);
    if (!giving_way_ || giving_way_->in_sync_since != record.in_sync_since) {
      giving_way_ = {record.in_sync_since, status.epoch, now};
    }
    if (giving_way_->epoch != status.epoch) return false;
    if (now < giving_way_->ask_at) return true;
    // Appends wait while it tries.
    giving_way_->ask_at = now + 10 * options_.protocol.timeout;
  }
  auto next =
      std::ranges::upper_bound(record.in_sync, options_.protocol.self.name, {},
                               &replication::Incarnation::name);
  if (next == record.in_sync.end()) next = record.in_sync.begin();
  Post([name = next->name](Protocol& protocol) {
    if (auto* const leader = protocol.leader()) leader->HandOver(name);
  });
  return true;
}

void Node::Send(const replication::Member& to, replication::Message message) {
  network_->Send(to, std::move(message));
}

void Node::Deliver(replication::Message message) {
  const std::shared_lock lock(run_mutex_);
  if (engine_ == nullptr) return;
  driver_->Deliver(std::move(message));
  engine_->Wake();
}

void Node::WithEngine(absl::FunctionRef<void(engine::Engine&)> use) {
  const std::shared_lock lock(run_mutex_);
  if (engine_ != nullptr) use(*engine_);
}

bool Node::Post(replication::Driver::Event event, std::optional<uint64_t> run) {
  const std::shared_lock lock(run_mutex_);
  if (driver_ == nullptr || (run.has_value() && *run != run_)) return false;
  driver_->Post(std::move(event));
  if (engine_ != nullptr) engine_->Wake();
  return true;
}

void Node::RequestRestart(replication::Restart how) {
  const std::lock_guard lock(mutex_);
  restart_ = how;
  changed_.notify_all();
}

// Whatever changes this member's role is either told here or read from etcd.
void Node::Notice(std::string_view message) {
  options_.inform(message);
  Post([this](const Protocol& protocol) { Remember(protocol.Status()); });
}

void Node::Warn(std::string_view message) {
  options_.warn(message);
  Post([this](const Protocol& protocol) { Remember(protocol.Status()); });
}

void Node::Remember(const Status& status) {
  const std::lock_guard lock(mutex_);
  status_ = status;
  status_asked_at_.reset();
  // It has got what it lacked in some other way.
  if (status.record.IsInSync({options_.protocol.self.name, status.member_id})) {
    copy_problem_.clear();
  }
}

Node::Status Node::LastStatus() const {
  const std::lock_guard lock(mutex_);
  Status status = status_;
  if (status.member_id != 0 && Silence() <= options_.protocol.lag_limit()) {
    return status;
  }
  status.role = replication::Role::kUnled;
  status.serving = false;
  status.refusal = RefusalBecause(status.member_id == 0 ? activity_ : kStalled);
  return status;
}

std::string Node::CopyProblem() const {
  const std::lock_guard lock(mutex_);
  return copy_problem_;
}

uint64_t Node::elections_won() const {
  const std::lock_guard lock(mutex_);
  return earlier_elections_won_ + status_.elections_won;
}

absl::StatusOr<Node::Status> Node::Ask(replication::Driver::Event action) {
  // Shared, as the event may outlive this call, or be dropped without running.
  const auto answer = std::make_shared<std::promise<Status>>();
  std::future<Status> future = answer->get_future();
  const bool posted =
      Post([answer, action = std::move(action)](Protocol& protocol) {
        if (action) action(protocol);
        answer->set_value(protocol.Status());
      });
  if (!posted) return StoreNotOpen();
  if (future.wait_for(kAskTimeout) != std::future_status::ready) {
    return MakeError({Reason::kUnavailable, Outcome::kUnknown},
                     "this member is restarting, or its disk has stalled");
  }
  return future.get();
}

void Node::Leave() {
  const auto deadline =
      std::chrono::steady_clock::now() + options_.protocol.timeout;
  for (auto status = Ask(&Protocol::Leave);
       status.ok() && IsStillNeeded(*status, options_.protocol.self.name) &&
       std::chrono::steady_clock::now() < deadline;
       status = Ask()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace firmlog::cluster
