#include "tests/ring/ring_clients.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include <atomic>
#include <stdexcept>

#include "firmlog/records.h"
#include "pmem/check.h"
#include "tests/support/eventually.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {
namespace {

size_t SlotFor(uint64_t number) { return (number - 1) % ring::kSlots; }

absl::StatusOr<AppendResult> ResultOf(const ring::Completion& answer) {
  if ((answer.flags & ring::kCompletionFailed) != 0) {
    return ring::ErrorOf(answer);
  }
  return AppendResult{answer.first_lsn, answer.last_lsn, answer.time_unix_nanos,
                      answer.log_id,
                      (answer.flags & ring::kCompletionDuplicate) != 0};
}

}  // namespace

std::string Packed(std::string_view body, std::string_view key) {
  std::string packed;
  Must(PackRecord(body, key, {}, packed));
  return packed;
}

RingClient::RingClient(const std::string& socket_path)
    : connection_(Must(ring::Connection::Attach(
          socket_path, ring::Clock::now() + kPatience))) {}

bool RingClient::TrySubmit(const std::string& log, std::string_view body) {
  return connection_->TrySubmit({.log = log, .records = Packed(body)});
}

absl::StatusOr<AppendResult> RingClient::Reap() {
  const ring::Time deadline = ring::Clock::now() + kPatience;
  const ring::WaitResult woken = connection_->Wait(kPatience, {});
  // After a lost wake-up, the answer would be there when the time ran out.
  if (ring::Clock::now() >= deadline) throw std::runtime_error("never woken");
  if (woken != ring::WaitResult::kReady) {
    return absl::UnavailableError("the daemon hung up");
  }
  absl::StatusOr<AppendResult> result = ResultOf(*connection_->Peek());
  connection_->Pop();
  return result;
}

absl::StatusOr<AppendResult> RingClient::Append(const ring::BatchView& batch) {
  FIRMLOG_CHECK(connection_->TrySubmit(batch));
  return Reap();
}

absl::StatusOr<AppendResult> RingClient::Append(const std::string& log,
                                                std::string_view body) {
  return Append({.log = log, .records = Packed(body)});
}

RawRing::RawRing(const std::string& socket_path)
    : socket_(Must(ring::ConnectSocket(socket_path))),
      memory_(Must(ring::RequestRing(socket_, ring::Clock::now() + kPatience))),
      mapping_(static_cast<ring::Mapping*>(
          mmap(nullptr, sizeof(ring::Mapping), PROT_READ | PROT_WRITE,
               MAP_SHARED, memory_.get(), 0))) {
  FIRMLOG_CHECK(mapping_ != MAP_FAILED);
}

RawRing::~RawRing() { munmap(mapping_, sizeof(ring::Mapping)); }

bool RawRing::daemon_sleeping() const {
  return std::atomic_ref(mapping_->daemon_sleeping).load() != 0;
}

ring::Submission& RawRing::Prepare(uint64_t number, const std::string& log,
                                   std::string_view body) {
  const std::string data = log + Packed(body);
  ring::Submission& slot = mapping_->submissions[SlotFor(number)];
  slot = {.records_size = static_cast<uint32_t>(data.size() - log.size()),
          .log_size = static_cast<uint8_t>(log.size()),
          .flags = ring::kSubmissionResume};
  char* const place = data.size() <= slot.inline_data.size()
                          ? slot.inline_data.data()
                          : mapping_->arena.data();
  data.copy(place, data.size());
  slot.data_offset = place - bytes();
  return slot;
}

void RawRing::Publish(uint64_t number) {
  std::atomic_ref(mapping_->submissions[SlotFor(number)].number).store(number);
  if (std::atomic_ref(mapping_->daemon_sleeping).exchange(0) != 0) {
    send(socket(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }
}

bool RawRing::IsComplete(uint64_t number) const {
  return std::atomic_ref(mapping_->completions[SlotFor(number)].number)
             .load() == number;
}

absl::StatusOr<AppendResult> RawRing::Await(uint64_t number) const {
  if (!Eventually([&] { return IsComplete(number); })) {
    throw std::runtime_error("no answer to batch " + std::to_string(number));
  }
  return ResultOf(mapping_->completions[SlotFor(number)]);
}

}  // namespace firmlog::test
