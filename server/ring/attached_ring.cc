#include "server/ring/attached_ring.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "server/wire/append_rights.h"

namespace firmlog::server {
namespace {

constexpr size_t kArenaOffset = offsetof(ring::Mapping, arena);
// What a request may keep for its next commit.
constexpr size_t kSpareDecoderBytes = 4096;

absl::Status CannotMakeRing(const char* step) {
  return Refusal(Reason::kUnavailable,
                 absl::StrFormat("the daemon cannot make a ring: %s: %s", step,
                                 std::strerror(errno)));
}

// A plain read would let the compiler read again after the check.
template <typename Integer>
Integer ReadOnce(Integer& shared) {
  return std::atomic_ref(shared).load(std::memory_order_relaxed);
}

bool Within(uint64_t offset, uint64_t size, uint64_t area, uint64_t area_size) {
  return offset >= area && offset + size <= area + area_size;
}

[[gnu::cold]] absl::Status MalformedSubmission(const char* problem) {
  return Refusal(Reason::kInvalidArgument,
                 absl::StrFormat("malformed submission: %s", problem));
}

[[gnu::cold]] absl::Status OversizedSubmission(size_t size, size_t limit) {
  return Refusal(
      Reason::kTooLarge,
      absl::StrFormat(
          "the batch has %d bytes in packed form, and the limit is %d", size,
          limit));
}

[[gnu::cold]] void WriteFailure(const absl::Status& status,
                                ring::Completion& slot) {
  const ErrorDetail detail = DetailOf(status);
  const std::string leader = LeaderOf(status).substr(0, kMaxAddressBytes);
  const auto message =
      status.message().substr(0, slot.message.size() - leader.size());
  message.copy(slot.message.data(), message.size());
  leader.copy(slot.message.data() + message.size(), leader.size());
  slot.leader_size = static_cast<uint8_t>(leader.size());
  slot.flags = ring::kCompletionFailed;
  slot.reason = static_cast<uint16_t>(detail.reason);
  slot.outcome = static_cast<uint16_t>(detail.outcome);
  slot.message_size = static_cast<uint16_t>(message.size());
  slot.actual = detail.actual;
  slot.actual_end = detail.actual_end;
}

}  // namespace

absl::StatusOr<pmem::UniqueFd> CreateRingMemory() {
  pmem::UniqueFd memory(
      memfd_create("firmlog-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory.valid()) return CannotMakeRing("memfd_create");
  if (ftruncate(memory.get(), sizeof(ring::Mapping)) != 0)
    return CannotMakeRing("ftruncate");
  // Unsealed, a client could cut it short and crash the daemon with SIGBUS.
  if (fcntl(memory.get(), F_ADD_SEALS,
            F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return CannotMakeRing("sealing");
  }
  return memory;
}

void AttachedRing::Unmap::operator()(ring::Mapping* mapping) const {
  munmap(mapping, sizeof(*mapping));
}

absl::StatusOr<AttachedRing::MappingPtr> AttachedRing::Map(int memory) {
  void* const address = mmap(nullptr, sizeof(ring::Mapping),
                             PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
  if (address == MAP_FAILED) return CannotMakeRing("mmap");
  MappingPtr mapping(static_cast<ring::Mapping*>(address));
  if (madvise(address, sizeof(*mapping), MADV_DONTDUMP) != 0)
    return CannotMakeRing("madvise");
  // Takes the slots' page faults here, and not on the sequencer.
  std::memset(address, 0, kArenaOffset);
  mapping->daemon_sleeping = 1;
  return mapping;
}

bool AttachedRing::IsTheClients(uint32_t offset, size_t size) const {
  const auto& inline_data = NextSubmission().inline_data;
  return Within(offset, size, inline_data.data() - At(0), inline_data.size()) ||
         Within(offset, size, kArenaOffset, ring::kArenaBytes);
}

AttachedRing::Extent AttachedRing::ReadHeader(RingRequest& request) {
  ring::Submission& slot = NextSubmission();
  const uint16_t flags = ReadOnce(slot.flags);
  const bool numbered = (flags & ring::kSubmissionNumbered) != 0;
  Extent extent{ReadOnce(slot.data_offset),
                numbered ? uint32_t{sizeof(ring::Numbering)} : 0,
                ReadOnce(slot.log_size),
                ReadOnce(slot.producer_size),
                ReadOnce(slot.records_size),
                (flags & ring::kSubmissionCommit) != 0};
  request.log.id = ReadOnce(slot.log_id);
  request.sequence = ReadOnce(slot.sequence);
  request.fence_token = ReadOnce(slot.fence_token);
  request.expected_next_lsn = ReadOnce(slot.expected_next_lsn);
  request.expected_key_lsn.reset();
  if ((flags & ring::kSubmissionExpectsKeyLsn) != 0) {
    request.expected_key_lsn = ReadOnce(slot.expected_key_lsn);
  }
  request.resume = (flags & ring::kSubmissionResume) != 0;
  request.resent = (flags & ring::kSubmissionResent) != 0;
  request.session = &session_;

  const size_t limit =
      extent.is_commit ? kMaxEncodedCommitBytes : kMaxPackedBatchBytes;
  if (flags > ring::kSubmissionFlags || ReadOnce(slot.reserved) != 0) {
    request.status = MalformedSubmission("unknown flags");
  } else if (extent.records_size > limit) {
    request.status = OversizedSubmission(extent.records_size, limit);
  } else if (!IsTheClients(extent.offset, extent.size())) {
    request.status =
        MalformedSubmission("its data is neither in its slot nor in the arena");
  } else {
    request.status = absl::OkStatus();
    return extent;
  }
  // With its number, it fails alone.
  if (!IsTheClients(extent.offset, extent.numbering_size)) return {};
  return {extent.offset, extent.numbering_size};
}

void AttachedRing::Take(const Extent& extent, char* copy,
                        RingRequest& request) {
  std::memcpy(copy, At(extent.offset), extent.size());
  const auto numbering = extent.numbering_size == 0
                             ? ring::Numbering{}
                             : pmem::Load<ring::Numbering>(copy);
  request.stamp = {std::bit_cast<engine::ClientId>(numbering.client_id),
                   numbering.batch_number, numbering.answered_below};
  request.after_batch = numbering.after_batch;
  client_waits_ =
      numbering.answered_below == std::max<uint64_t>(numbering.batch_number, 1);
  copy += extent.numbering_size;
  request.log.name = {copy, extent.log_size};
  request.producer = {copy + extent.log_size, extent.producer_size};
  request.records = {copy + extent.log_size + extent.producer_size,
                     extent.records_size};
  request.commit = nullptr;
  if (extent.is_commit) TakeCommit(extent, request);
  Authorize(caller_, request);
  ++taken_;
}

void AttachedRing::TakeCommit(const Extent& extent, RingRequest& request) {
  const std::string_view message = std::exchange(request.records, {});
  request.record_count = 0;
  request.decoder_.Reset(message.size());
  request.decoder_.DecodeCommit(message, request);
  request.results_offset_ = extent.offset;
  if (!IsTheClients(extent.offset,
                    request.appends().size() * sizeof(ring::PartResult))) {
    request.status.Update(MalformedSubmission("its results would not fit"));
  }
}

void AttachedRing::CompleteCommit(RingRequest& request,
                                  ring::Completion& slot) {
  if (request.status.ok()) {
    char* to = At(request.results_offset_);
    for (const engine::AppendPart& part : request.appends()) {
      const AppendResult& result = part.result;
      to = pmem::Store(ring::PartResult{result.first_lsn, result.last_lsn,
                                        result.time_unix_nanos, result.log_id},
                       to);
    }
    slot.actual = request.appends().size();
  }
  if (request.decoder_.held_bytes() > kSpareDecoderBytes) {
    std::exchange(request.decoder_, {});
  }
}

void AttachedRing::Complete(RingRequest& request) {
  ring::Completion& slot = mapping_->completions[completed_ % ring::kSlots];
  const AppendResult result =
      request.status.ok() ? request.result : AppendResult();
  slot.flags = result.duplicate ? ring::kCompletionDuplicate : 0;
  slot.leader_size = 0;
  slot.reason = slot.outcome = slot.message_size = 0;
  slot.first_lsn = result.first_lsn;
  slot.last_lsn = result.last_lsn;
  slot.time_unix_nanos = result.time_unix_nanos;
  slot.log_id = result.log_id;
  slot.actual = slot.actual_end = 0;
  if (request.commit != nullptr) CompleteCommit(request, slot);
  if (!request.status.ok()) WriteFailure(request.status, slot);
  std::atomic_ref(slot.number).store(++completed_, std::memory_order_release);
}

bool AttachedRing::SharesCpu(int cpu) {
  const uint32_t hint = cpu + 1;
  if (std::exchange(cpu_, hint) != hint) {
    std::atomic_ref(mapping_->daemon_cpu)
        .store(hint, std::memory_order_relaxed);
  }
  return hint != 0 && hint == ReadOnce(mapping_->client_cpu);
}

void AttachedRing::WakeClient() {
  // Or each side could miss the other's store. One serves a wave's completions.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const std::atomic_ref sleeping(mapping_->client_sleeping);
  if (sleeping.load() == 0 || sleeping.exchange(0) == 0) return;
  // If the socket is full, the client has bytes to wake it already.
  const char byte = 0;
  send(socket(), &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace firmlog::server
