// 32 threads commit 1 KiB each to a write-ahead log like PostgreSQL's, with
// fdatasync or, as in Ichiyanagi's patch, with pmem_drain. There is no SQL.

#include <libpmem.h>
#include <unistd.h>

#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <vector>

#include "bench/papers/experiments.h"
#include "pmem/bytes.h"

namespace firmlog::bench {
namespace {

constexpr size_t kCommitters = 32;
constexpr size_t kCommitBytes = 1024;
constexpr size_t kWalPageBytes = 8192;

// Committers copy into a shared buffer. One of them at a time writes out the
// pages of all that is there, and the others wait to see if that covers them.
class GroupCommitLog {
 public:
  // Makes the bytes durable at that offset.
  using Flush = std::function<void(size_t, std::string_view)>;

  explicit GroupCommitLog(Flush flush) : flush_(std::move(flush)) {}

  // Thread-safe. Returns where the record is.
  size_t Commit(std::string_view record) {
    std::unique_lock lock(mutex_);
    const size_t offset = inserted_;
    pmem::StoreBytes(record, At(offset));
    inserted_ += record.size();
    flushed_.wait(lock, [&] { return !flushing_ || durable_ > offset; });
    if (durable_ > offset) return offset;

    flushing_ = true;
    const size_t begin = pmem::AlignDown(durable_, kWalPageBytes);
    const size_t end = inserted_;
    lock.unlock();
    // PostgreSQL also writes the rest of the last page. Here that would race.
    flush_(begin, {At(begin), end - begin});
    lock.lock();
    durable_ = end;
    flushing_ = false;
    lock.unlock();
    flushed_.notify_all();
    return offset;
  }

 private:
  // Far more than the committers can have outstanding.
  static constexpr size_t kBufferBytes = 1 << 20;

  char* At(size_t offset) const {
    return buffer_.data() + offset % kBufferBytes;
  }

  const Flush flush_;
  const pmem::Mapping buffer_ = Must(pmem::Mapping::Mirrored(kBufferBytes));
  std::mutex mutex_;
  std::condition_variable flushed_;
  // Guarded by `mutex_`.
  size_t inserted_ = 0;
  size_t durable_ = 0;
  bool flushing_ = false;
};

// Returns commits a second. Each committer makes `each`, to a pre-written file.
double RateOfCommits(const Plan& plan, const std::string& directory,
                     size_t each, bool drain) {
  const size_t bytes = kCommitters * each * kCommitBytes;
  const pmem::UniqueFd file = NewWrittenFile(directory + "/wal", bytes);
  const pmem::Mapping mapping =
      drain ? MapFile(plan, file.get(), bytes)
            : Must(pmem::Mapping::Reserve(pmem::kBlockBytes));
  if (drain) ZeroLines({mapping.data(), bytes});
  GroupCommitLog log([&](size_t offset, std::string_view pages) {
    if (drain) {
      pmem_memcpy_nodrain(mapping.data() + offset, pages.data(), pages.size());
      pmem_drain();
    } else {
      // An exception would leave the other committers waiting.
      FIRMLOG_CHECK(pwrite(file.get(), pages.data(), pages.size(), offset) ==
                        std::ssize(pages) &&
                    fdatasync(file.get()) == 0);
    }
  });

  std::vector<size_t> offsets(kCommitters * each);
  const double nanos = NanosEach(offsets.size(), [&] {
    std::vector<std::future<void>> committers(kCommitters);
    for (size_t id = 0; id < kCommitters; ++id) {
      committers[id] = std::async(std::launch::async, [&, id] {
        for (size_t i = id * each; i < (id + 1) * each; ++i) {
          offsets[i] = log.Commit(Payload(i, kCommitBytes));
        }
      });
    }
  });
  std::string stored(kCommitBytes, '\0');
  for (size_t i = 0; i < offsets.size(); ++i) {
    Require(pread(file.get(), stored.data(), kCommitBytes, offsets[i]) ==
                    kCommitBytes &&
                stored == Payload(i, kCommitBytes),
            "a commit was lost");
  }
  return 1e9 / nanos;
}

}  // namespace

void MeasureCommits(const Plan& plan) {
  const std::string panel = "The log alone";
  for (int round = 0; round < plan.rounds; ++round) {
    Report(panel, "fdatasync, disk", kCommitters,
           RateOfCommits(plan, plan.disk, plan.Count(500), false));
    Report(panel, "fdatasync", kCommitters,
           RateOfCommits(plan, plan.memory, plan.Count(4000), false));
    Report(panel, "pmem_drain", kCommitters,
           RateOfCommits(plan, plan.memory, plan.Count(4000), true));
  }
}

}  // namespace firmlog::bench
