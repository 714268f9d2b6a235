#include "server/ring/switchboard.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "pmem/check.h"

namespace firmlog::server {
namespace {

// In `events_`, a smaller key is the index of a ring that has hung up.
constexpr uint64_t kDoorbellsKey = kMaxRings;
constexpr uint64_t kChoresKey = kMaxRings + 1;

bool Watch(const pmem::UniqueFd& set, int operation, int fd, uint32_t events,
           uint64_t key) {
  epoll_event event{.events = events, .data = {.u64 = key}};
  return epoll_ctl(set.get(), operation, fd, &event) == 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Switchboard>> Switchboard::Start(
    std::function<void()> wake) {
  std::unique_ptr<Switchboard> board(new Switchboard(std::move(wake)));
  if (!Watch(board->events_, EPOLL_CTL_ADD, board->doorbells(), EPOLLIN,
             kDoorbellsKey) ||
      !Watch(board->events_, EPOLL_CTL_ADD, board->chores_.get(), EPOLLIN,
             kChoresKey)) {
    return absl::ErrnoToStatus(errno, "cannot watch ring clients");
  }
  board->thread_ = std::thread(&Switchboard::Run, board.get());
  return board;
}

Switchboard::Switchboard(std::function<void()> wake)
    : wake_(std::move(wake)),
      doorbells_(epoll_create1(EPOLL_CLOEXEC)),
      events_(epoll_create1(EPOLL_CLOEXEC)),
      chores_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

Switchboard::~Switchboard() {
  if (!thread_.joinable()) return;
  stopping_.store(true);
  eventfd_write(chores_.get(), 1);
  thread_.join();
}

bool Switchboard::HasRoom() {
  const std::lock_guard lock(mutex_);
  return std::find(owned_.begin(), owned_.end(), nullptr) != owned_.end();
}

absl::Status Switchboard::Add(std::unique_ptr<AttachedRing> ring) {
  const std::lock_guard lock(mutex_);
  const size_t index =
      std::find(owned_.begin(), owned_.end(), nullptr) - owned_.begin();
  FIRMLOG_CHECK(index < kMaxRings);
  const int socket = ring->socket();
  lines_[index].hung_up.store(false);
  lines_[index].ring.store(ring.get());
  owned_[index] = std::move(ring);
  // Edge-triggered, so that a client that floods its socket costs one short
  // read for each of its own writes.
  if (!Watch(doorbells_, EPOLL_CTL_ADD, socket, EPOLLIN | EPOLLET, index) ||
      !Watch(events_, EPOLL_CTL_ADD, socket, EPOLLRDHUP | EPOLLONESHOT,
             index)) {
    const absl::Status status =
        absl::ErrnoToStatus(errno, "cannot watch a ring client");
    HangUp(index);
    wake_();
    return status;
  }
  return absl::OkStatus();
}

void Switchboard::Release(size_t index) {
  lines_[index].ring.store(nullptr);
  released_.Add(index);
  eventfd_write(chores_.get(), 1);
}

void Switchboard::LendDoorbells(bool lent) {
  FIRMLOG_CHECK(Watch(events_, EPOLL_CTL_MOD, doorbells(),
                      lent ? 0U : uint32_t{EPOLLIN}, kDoorbellsKey));
}

// Safe on both threads: a ring is freed by one, and only once the other has
// released it.
void Switchboard::AnswerDoorbells() {
  std::array<epoll_event, 64> rung;
  const int count = epoll_wait(doorbells(), rung.data(), rung.size(), 0);
  for (int i = 0; i < count; ++i) {
    const size_t index = rung[i].data.u64;
    if (const AttachedRing* const caller = ring(index)) {
      std::array<char, 256> bytes;
      recv(caller->socket(), bytes.data(), bytes.size(), MSG_DONTWAIT);
      news_.Add(index);
    }
  }
}

void Switchboard::Run() {
  pthread_setname_np(pthread_self(), "ring-sockets");
  std::array<epoll_event, 64> events;
  while (!stopping_.load()) {
    const int count =
        epoll_wait(events_.get(), events.data(), events.size(), -1);
    for (int i = 0; i < count; ++i) {
      const uint64_t key = events[i].data.u64;
      if (key == kDoorbellsKey) {
        AnswerDoorbells();
      } else if (key == kChoresKey) {
        FreeReleased();
      } else {
        HangUp(key);
      }
    }
    if (news_.any()) wake_();
  }
}

void Switchboard::HangUp(size_t index) {
  lines_[index].hung_up.store(true);
  news_.Add(index);
}

void Switchboard::FreeReleased() {
  eventfd_t count = 0;
  eventfd_read(chores_.get(), &count);
  released_.TakeEach([this](size_t index) {
    const std::lock_guard lock(mutex_);
    owned_[index].reset();
  });
}

}  // namespace firmlog::server
