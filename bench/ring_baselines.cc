#include "bench/ring_baselines.h"

#include <fcntl.h>
#include <libpmem.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <stdexcept>
#include <system_error>
#include <thread>

#include "cli/histogram.h"

namespace firmlog::bench {
namespace {

constexpr size_t kDirectBlockBytes = 4096;
constexpr size_t kDirectFileBytes = size_t{16} << 20;

void Require(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Zeroed, pre-faulted, and shared with forked children.
class SharedMemory {
 public:
  explicit SharedMemory(size_t size)
      : size_(size),
        data_(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0)) {
    Require(data_ != MAP_FAILED, "mmap");
  }
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory() { munmap(data_, size_); }

  template <typename T>
  T* As() const {
    return static_cast<T*>(data_);
  }

 private:
  const size_t size_;
  void* const data_;
};

std::array<pmem::UniqueFd, 2> NewSocketPair() {
  std::array<int, 2> ends{};
  Require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0,
          "socketpair");
  return {pmem::UniqueFd(ends[0]), pmem::UniqueFd(ends[1])};
}

}  // namespace

Latency LatencyOf(Clock::duration length, const std::function<void()>& step,
                  Clock::duration interval) {
  cli::Histogram nanos;
  const Clock::time_point start = Clock::now();
  for (Clock::time_point now = start; now < start + length;) {
    if (interval != Clock::duration::zero()) {
      std::this_thread::sleep_until(start + interval * (nanos.count() + 1));
    }
    const Clock::time_point before = Clock::now();
    step();
    now = Clock::now();
    nanos.Add(std::chrono::nanoseconds(now - before).count());
  }
  return {static_cast<double>(nanos.Percentile(50)) / 1e3,
          static_cast<double>(nanos.Percentile(99)) / 1e3,
          static_cast<double>(nanos.count()) / SecondsSince(start)};
}

double RatePerSecond(Clock::duration length, const std::function<int()>& step) {
  const Clock::time_point start = Clock::now();
  double count = 0;
  while (Clock::now() < start + length) count += step();
  return count / SecondsSince(start);
}

int UsableCpu(int index) {
  cpu_set_t usable;
  Require(sched_getaffinity(0, sizeof(usable), &usable) == 0, "affinity");
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &usable) && index-- == 0) return cpu;
  }
  throw std::runtime_error("this needs two CPUs");
}

PinnedThread::PinnedThread(int cpu) {
  Require(sched_getaffinity(0, sizeof(before_), &before_) == 0, "affinity");
  if (cpu == kAnyCpu) return;
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  Require(sched_setaffinity(0, sizeof(only), &only) == 0, "affinity");
}

PinnedThread::~PinnedThread() {
  sched_setaffinity(0, sizeof(before_), &before_);
}

Latency SpinningRoundTrip(Clock::duration length) {
  struct Lines {
    alignas(128) std::atomic<uint64_t> request;
    alignas(128) std::atomic<uint64_t> answer;
  };
  const SharedMemory memory(sizeof(Lines));
  Lines& lines = *memory.As<Lines>();
  const int peer_cpu = UsableCpu(1);
  const Child peer([&] {
    const PinnedThread pinned(peer_cpu);
    for (uint64_t number = 1;; ++number) {
      while (lines.request.load(std::memory_order_acquire) != number) {
      }
      lines.answer.store(number, std::memory_order_release);
    }
  });
  const PinnedThread pinned(UsableCpu(0));
  uint64_t number = 0;
  return LatencyOf(length, [&] {
    lines.request.store(++number, std::memory_order_release);
    while (lines.answer.load(std::memory_order_acquire) != number) {
    }
  });
}

double BarrierMicros() {
  constexpr size_t kEntries = 100'000;
  alignas(64) std::array<char, 192> entry{};
  entry.fill('x');
  const SharedMemory memory(kEntries * entry.size());
  const Clock::time_point start = Clock::now();
  for (size_t i = 0; i < kEntries; ++i) {
    pmem_memcpy(memory.As<char>() + i * entry.size(), entry.data(),
                entry.size(), PMEM_F_MEM_NONTEMPORAL);
  }
  return SecondsSince(start) * 1e6 / kEntries;
}

Child::Child(const std::function<void()>& work) : pid_(fork()) {
  Require(pid_ >= 0, "fork");
  if (pid_ != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  work();
  _exit(0);
}

Child::~Child() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

SleepingPeer::SleepingPeer()
    : ends_(NewSocketPair()), child_([fd = ends_[1].get()] {
        char byte = 0;
        while (read(fd, &byte, 1) == 1 && write(fd, &byte, 1) == 1) {
        }
      }) {}

void SleepingPeer::RoundTrip() {
  char byte = 0;
  Require(write(ends_[0].get(), &byte, 1) == 1, "write");
  while (recv(ends_[0].get(), &byte, 1, MSG_DONTWAIT) != 1) sched_yield();
}

DirectFile::DirectFile(const std::string& path)
    : fd_(open(path.c_str(),
               O_RDWR | O_CREAT | O_EXCL | O_DIRECT | O_DSYNC | O_CLOEXEC,
               0600)) {
  Require(fd_.valid(), "cannot open a file for direct writes");
  const SharedMemory zeros(kDirectFileBytes);
  Require(pwrite(fd_.get(), zeros.As<char>(), kDirectFileBytes, 0) ==
              static_cast<ssize_t>(kDirectFileBytes),
          "pwrite");
}

void DirectFile::WriteBlock() {
  alignas(kDirectBlockBytes) static std::array<char, kDirectBlockBytes> block =
      {'x'};
  Require(
      pwrite(fd_.get(), block.data(), block.size(),
             static_cast<off_t>(offset_)) == static_cast<ssize_t>(block.size()),
      "pwrite");
  offset_ = (offset_ + block.size()) % kDirectFileBytes;
}

}  // namespace firmlog::bench
