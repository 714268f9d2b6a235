#include "client/ring/connection.h"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "client/ring/arena.h"
#include "client/ring/handshake.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "pmem/bytes.h"
#include "pmem/check.h"
#include "pmem/prefetch.h"

namespace firmlog::ring {
namespace {

constexpr size_t kLineBytes = 64;
// A long spin looks at the socket this often, to notice a dead daemon.
constexpr Duration kSpinSlice = std::chrono::milliseconds(1);

static_assert(kMaxEncodedCommitBytes + 2 * kMaxNameBytes + 2 * kLineBytes <
              kArenaBytes);

size_t SlotOf(uint64_t number) { return (number - 1) % kSlots; }

absl::Status CannotAttach() {
  return Refusal(
      Reason::kUnavailable,
      "cannot set up the ring: " + std::generic_category().message(errno));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> Connection::Attach(
    const std::string& path, Time deadline) {
  FIRMLOG_ASSIGN_OR_RETURN(DaemonSocket socket, ConnectSocket(path));
  FIRMLOG_ASSIGN_OR_RETURN(const pmem::UniqueFd memory,
                           RequestRing(socket, deadline));
  pmem::UniqueFd interrupt_fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!interrupt_fd.valid()) return CannotAttach();
  void* const mapping = mmap(nullptr, sizeof(Mapping), PROT_READ | PROT_WRITE,
                             MAP_SHARED, memory.get(), 0);
  if (mapping == MAP_FAILED) return CannotAttach();
  return std::unique_ptr<Connection>(
      new Connection(std::move(socket.fd), std::move(interrupt_fd),
                     static_cast<Mapping*>(mapping)));
}

Connection::Connection(pmem::UniqueFd socket, pmem::UniqueFd interrupt_fd,
                       Mapping* mapping)
    : socket_(std::move(socket)),
      interrupt_fd_(std::move(interrupt_fd)),
      mapping_(mapping) {}

Connection::~Connection() { munmap(mapping_, sizeof(Mapping)); }

char* Connection::Reserve(uint64_t number, size_t size) {
  const uint64_t oldest = reaped_.load(std::memory_order_acquire) + 1;
  if (number - oldest == kSlots) return nullptr;
  if (number == oldest) arena_head_ = 0;
  arena_tails_[SlotOf(number)] = arena_head_;
  auto& inline_data = mapping_->submissions[SlotOf(number)].inline_data;
  if (size <= inline_data.size()) return inline_data.data();

  // Whole lines, so that writing one batch does not disturb reading another.
  size = (size + kLineBytes - 1) / kLineBytes * kLineBytes;
  const auto offset =
      PlaceInArena(arena_tails_[SlotOf(oldest)], arena_head_, size);
  if (!offset) return nullptr;
  arena_tails_[SlotOf(number)] = *offset;
  arena_head_ = *offset + size;
  return mapping_->arena.data() + *offset;
}

bool Connection::TrySubmit(const BatchView& batch) {
  const std::string_view log = batch.log.name;
  FIRMLOG_CHECK(log.size() <= kMaxNameBytes &&
                batch.producer.size() <= kMaxNameBytes &&
                batch.records.size() <= kMaxEncodedCommitBytes);
  const uint64_t number = submitted_.load(std::memory_order_relaxed) + 1;
  const size_t size = (batch.numbering ? sizeof(Numbering) : 0) + log.size() +
                      batch.producer.size() + batch.records.size();
  char* const data =
      Reserve(number, batch.is_commit ? RoomForCommit(size) : size);
  if (data == nullptr) return false;
  char* end = batch.numbering ? pmem::Store(*batch.numbering, data) : data;
  // Not std::ranges::copy, which goes byte by byte in libstdc++ 12.
  end += log.copy(end, log.size());
  end += batch.producer.copy(end, batch.producer.size());
  batch.records.copy(end, batch.records.size());

  // The daemon polls this line, so it is written last and in one go.
  Submission& slot = mapping_->submissions[SlotOf(number)];
  slot.data_offset = data - reinterpret_cast<char*>(mapping_);
  slot.records_size = batch.records.size();
  slot.log_size = log.size();
  slot.producer_size = batch.producer.size();
  slot.flags = (batch.resume ? kSubmissionResume : 0) |
               (batch.expected_key_lsn ? kSubmissionExpectsKeyLsn : 0) |
               (batch.numbering ? kSubmissionNumbered : 0) |
               (batch.resent ? kSubmissionResent : 0) |
               (batch.is_commit ? kSubmissionCommit : 0);
  slot.log_id = batch.log.id;
  slot.sequence = batch.sequence;
  slot.fence_token = batch.fence_token;
  slot.expected_next_lsn = batch.expected_next_lsn;
  slot.expected_key_lsn = batch.expected_key_lsn.value_or(0);
  submitted_.store(number, std::memory_order_relaxed);
  // Sequentially consistent: either the daemon sees the slot or we see its
  // flag.
  std::atomic_ref(slot.number).store(number);
  const std::atomic_ref daemon_sleeping(mapping_->daemon_sleeping);
  if (daemon_sleeping.load() != 0 && daemon_sleeping.exchange(0) != 0) {
    // A full socket has rung already, and Wait() reports a closed one.
    const char doorbell = 0;
    send(socket_.get(), &doorbell, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }
  // The daemon read these lines a lap ago, and still has copies.
  auto& next = mapping_->submissions[SlotOf(number + 2)].inline_data;
  pmem::PrefetchForWrite(next.data(), next.size());
  return true;
}

const Completion* Connection::Peek() const {
  const uint64_t number = reaped_.load(std::memory_order_relaxed) + 1;
  Completion& slot = mapping_->completions[SlotOf(number)];
  return std::atomic_ref(slot.number).load() == number ? &slot : nullptr;
}

std::span<const PartResult> Connection::PeekParts() const {
  const size_t index = SlotOf(reaped_.load(std::memory_order_relaxed) + 1);
  const Completion& answer = mapping_->completions[index];
  if (answer.actual == 0 || (answer.flags & kCompletionFailed) != 0) return {};
  return {reinterpret_cast<const PartResult*>(
              reinterpret_cast<const char*>(mapping_) +
              mapping_->submissions[index].data_offset),
          answer.actual};
}

void Connection::Pop() {
  reaped_.store(reaped_.load(std::memory_order_relaxed) + 1,
                std::memory_order_release);
}

WaitResult Connection::Wait(Duration timeout, Duration spin) {
  const auto woken = [this] { return Peek() != nullptr || interrupted_; };
  spin = std::min(spin, timeout);
  const bool shared = SharesCpu();
  // The usual wait ends here, without so much as reading the clock.
  if (!closed_ &&
      !spinner_.Spin(std::min(spin, Spinner::kBriefly), woken, shared)) {
    const Time start = Clock::now();
    const Time deadline = After(start, timeout);
    const Time spin_end = After(start, spin);
    if (spin > kSpinSlice) {
      while (!spinner_.Spin(kSpinSlice, woken, shared) && !closed_ &&
             Clock::now() < spin_end) {
        DrainSocket();
      }
    } else {
      spinner_.Spin(spin, woken, shared);
    }
    for (bool due = false; !due && !woken() && !closed_;) {
      Sleep(deadline);
      due = !woken() && Clock::now() >= deadline;
    }
  }
  if (Peek() != nullptr) return WaitResult::kReady;
  if (interrupted_.exchange(false)) return WaitResult::kInterrupted;
  return closed_ ? WaitResult::kClosed : WaitResult::kTimeout;
}

bool Connection::SharesCpu() {
  const uint32_t cpu = sched_getcpu() + 1;
  if (std::exchange(cpu_, cpu) != cpu) {
    std::atomic_ref(mapping_->client_cpu).store(cpu, std::memory_order_relaxed);
  }
  return cpu != 0 && cpu == std::atomic_ref(mapping_->daemon_cpu)
                                .load(std::memory_order_relaxed);
}

void Connection::Sleep(Time deadline) {
  const std::atomic_ref sleeping(mapping_->client_sleeping);
  // Sequentially consistent: either we see the answer or the daemon the flag.
  sleeping.store(1);
  std::array<pollfd, 2> fds = {pollfd{socket_.get(), POLLIN},
                               pollfd{interrupt_fd_.get(), POLLIN}};
  if (Peek() == nullptr) PollUntil(fds, deadline);
  sleeping.store(0, std::memory_order_relaxed);
  if (fds[0].revents != 0) DrainSocket();
  eventfd_t interrupts = 0;
  if (fds[1].revents != 0) eventfd_read(interrupt_fd_.get(), &interrupts);
}

void Connection::DrainSocket() {
  std::array<char, 64> doorbells;
  const ssize_t size =
      recv(socket_.get(), doorbells.data(), doorbells.size(), MSG_DONTWAIT);
  closed_ = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
}

void Connection::Interrupt() {
  interrupted_ = true;
  eventfd_write(interrupt_fd_.get(), 1);
}

uint64_t Connection::in_flight() const {
  const uint64_t reaped = reaped_.load();
  return submitted_.load() - reaped;
}

absl::Status ErrorOf(const Completion& completion) {
  const bool not_written =
      completion.outcome == static_cast<uint16_t>(Outcome::kNotWritten);
  const std::string_view message(completion.message.data(),
                                 completion.message.size());
  const std::string_view text = message.substr(0, completion.message_size);
  return WithLeader(
      MakeError({static_cast<Reason>(completion.reason),
                 not_written ? Outcome::kNotWritten : Outcome::kUnknown,
                 completion.actual, completion.actual_end},
                text),
      message.substr(text.size(), completion.leader_size));
}

}  // namespace firmlog::ring
