#include "server/ring/ring_source.h"

#include <sched.h>

#include <algorithm>
#include <utility>

#include "firmlog/limits.h"
#include "pmem/check.h"
#include "pmem/medium.h"

namespace firmlog::server {
namespace {

// What all rings together may have in the engine.
constexpr size_t kMaxRingRequests = 4096;
constexpr size_t kStagingBytes = size_t{8} << 20;
static_assert(kStagingBytes >
              kMaxEncodedCommitBytes + sizeof(ring::Numbering) + 2 * UINT8_MAX);

// One ring's share: of a round, and of the staging area before it must wait.
constexpr size_t kRequestsPerTurn = 128;
constexpr size_t kStagedBytesPerRing = size_t{1} << 20;

// Polling this many rings costs a few nanoseconds, so they never have to ring.
// Any more rest once they have been quiet for a whole sweep. Counting polls,
// and not time, bounds what they can add to the sequencer's work.
constexpr size_t kAlwaysActiveRings = 8;
constexpr uint32_t kPollsPerSweep = 2048;

}  // namespace

bool RingSource::Client::HasWork() const {
  return ring->HasSubmission() && ring->unanswered() < ring::kSlots &&
         staged_bytes < kStagedBytesPerRing;
}

RingSource::RingSource(Switchboard& board)
    : board_(board),
      requests_(kMaxRingRequests),
      staging_(std::make_unique_for_overwrite<char[]>(kStagingBytes)) {
  active_.reserve(kMaxRings);
  unflushed_.reserve(kMaxRings);
  for (Request& request : requests_) request.source = this;
}

bool RingSource::Poll(engine::Intake& intake) {
  if (board_.news().any()) {
    board_.news().TakeEach([this](size_t index) { HearFrom(index); });
  }
  if (++polls_ % kPollsPerSweep == 0) RestQuietRings();

  bool any = false;
  for (size_t left = active_.size(); left > 0; --left, ++turn_) {
    if (turn_ >= active_.size()) turn_ = 0;
    Client& client = *active_[turn_];
    for (size_t taken = 0; taken < kRequestsPerTurn && client.HasWork();
         ++taken) {
      if (!intake.accepting() || !TakeOne(client, intake)) {
        // A ring that got nothing goes first next time, so that small batches
        // cannot starve a large one.
        if (taken > 0) ++turn_;
        return any;
      }
      any = true;
    }
  }
  return any;
}

bool RingSource::TakeOne(Client& client, engine::Intake& intake) {
  out_of_room_ = requests_end_ - requests_start_ == kMaxRingRequests;
  if (out_of_room_) return false;
  Request& request = requests_[requests_end_ % kMaxRingRequests];
  const AttachedRing::Extent extent = client.ring->ReadHeader(request);

  uint64_t start = staging_end_;
  if (start % kStagingBytes + extent.size() > kStagingBytes) {
    start = pmem::AlignUp(start, kStagingBytes);
  }
  out_of_room_ = start + extent.size() - staging_start_ > kStagingBytes;
  if (out_of_room_) return false;

  client.ring->Take(extent, &staging_[start % kStagingBytes], request);
  client.staged_bytes += extent.size();
  request.client = &client;
  request.staged_bytes = extent.size();
  request.staging_end = staging_end_ = start + extent.size();
  ++requests_end_;
  intake.Accept(request);
  return true;
}

void RingSource::Answer(Request& request) {
  Client& client = *request.client;
  client.ring->Complete(request);
  client.staged_bytes -= request.staged_bytes;
  if (!client.unflushed) {
    client.unflushed = true;
    unflushed_.push_back(&client);
  }

  FIRMLOG_CHECK(&request == &requests_[requests_start_ % kMaxRingRequests]);
  staging_start_ = request.staging_end;
  if (++requests_start_ == requests_end_) {
    requests_start_ = requests_end_ = staging_start_ = staging_end_ = 0;
  }
  out_of_room_ = false;
}

bool RingSource::Flush() {
  const int cpu = sched_getcpu();
  bool shares_cpu = false;
  for (Client* const client : unflushed_) {
    client->unflushed = false;
    client->ring->WakeClient();
    shares_cpu |= client->ring->SharesCpu(cpu);
    ReleaseIfDone(*client);
  }
  unflushed_.clear();
  return shares_cpu;
}

void RingSource::HearFrom(size_t index) {
  Client& client = clients_[index];
  client.ring = board_.ring(index);
  if (client.ring == nullptr) return;
  if (board_.hung_up(index)) {
    std::erase(active_, &client);
    client.gone = true;
    ReleaseIfDone(client);
  } else if (!client.active) {
    client.active = true;
    client.ring->SetSleeping(false);
    active_.push_back(&client);
  }
}

void RingSource::ReleaseIfDone(Client& client) {
  if (!client.gone || client.unflushed || client.ring->unanswered() > 0) return;
  client = Client();
  board_.Release(&client - clients_.data());
}

void RingSource::RestQuietRings() {
  size_t count = active_.size();
  std::erase_if(active_, [&count](Client* client) {
    AttachedRing& ring = *client->ring;
    const bool quiet =
        std::exchange(client->taken_at_sweep, ring.taken()) == ring.taken();
    if (count <= kAlwaysActiveRings || !quiet || ring.unanswered() > 0)
      return false;
    ring.SetSleeping(true);
    if (ring.HasSubmission()) {
      ring.SetSleeping(false);
      return false;
    }
    client->active = false;
    --count;
    return true;
  });
}

bool RingSource::Park() {
  for (Client* const client : active_) client->ring->SetSleeping(true);
  // Work that waits for room is looked at again after the next answer.
  if (board_.news().any() ||
      (!out_of_room_ && std::ranges::any_of(active_, &Client::HasWork))) {
    return false;
  }
  board_.LendDoorbells(true);
  parked_ = true;
  return true;
}

void RingSource::Unpark(bool signalled) {
  for (Client* const client : active_) client->ring->SetSleeping(false);
  if (signalled) board_.AnswerDoorbells();
  if (std::exchange(parked_, false)) board_.LendDoorbells(false);
}

}  // namespace firmlog::server
