// Other ways of doing firmlog's work, each timed beside the way that it has.
// Usage: trials_bench DIRECTORY_ON_A_DISK

#include <fcntl.h>
#include <immintrin.h>
#include <libpmem.h>
#include <liburing.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "firmlog/records.h"
#include "pmem/bytes.h"
#include "pmem/check.h"
#include "pmem/digest.h"
#include "pmem/medium.h"
#include "pmem/unique_fd.h"
#include "server/grpc/wire.h"

namespace firmlog::bench {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kChunkBytes = 256 << 10;  // Of an archive's writes and reads.

// Does operation number `i` of a round.
using Way = std::function<void(size_t i)>;

double NanosEach(const Way& way, size_t count) {
  const auto start = std::chrono::steady_clock::now();
  for (size_t i = 0; i < count; ++i) way(i);
  const std::chrono::duration<double, std::nano> time =
      std::chrono::steady_clock::now() - start;
  return time.count() / static_cast<double>(count);
}

// Prints a row of a Markdown table.
void Compare(const std::string& name, size_t count, const Way& ours,
             const Way& other) {
  constexpr size_t kRounds = 11;
  std::array<std::vector<double>, 3> columns;
  for (size_t round = 0; round < kRounds; ++round) {
    for (const size_t which : {round % 2, 1 - round % 2}) {
      columns[which].push_back(NanosEach(which == 0 ? ours : other, count));
    }
    columns[2].push_back(columns[0].back() / columns[1].back());
  }
  for (auto& column : columns) std::ranges::sort(column);
  absl::PrintF("| %s | %.0f | %.0f | %.2f (%.2f to %.2f) |\n", name,
               columns[0][kRounds / 2], columns[1][kRounds / 2],
               columns[2][kRounds / 2], columns[2].front(), columns[2].back());
}

struct Mapped {
  Mapped(size_t bytes, int protection, int flags, int fd)
      : size(bytes),
        data(
            static_cast<char*>(mmap(nullptr, size, protection, flags, fd, 0))) {
    FIRMLOG_CHECK(data != MAP_FAILED);
  }
  Mapped(const Mapped&) = delete;
  Mapped& operator=(const Mapped&) = delete;
  ~Mapped() { munmap(data, size); }

  const size_t size;
  char* const data;
};

// It has no name, so nothing is left behind.
pmem::UniqueFd NewFile(const std::string& directory, size_t bytes, int flags) {
  pmem::UniqueFd file(
      open(directory.c_str(), O_TMPFILE | O_RDWR | flags, 0600));
  const pmem::BlockBuffer zeros(kMiB);
  zeros.Clear();
  for (size_t done = 0; done < bytes; done += kMiB) {
    FIRMLOG_CHECK(write(file.get(), zeros.data(), kMiB) == kMiB);
  }
  FIRMLOG_CHECK(fsync(file.get()) == 0);
  return file;
}

[[gnu::target("sse4.2,popcnt")]] pmem::Digest CopyAndDigest(
    std::string_view from, char* to) {
  uint64_t crc = UINT32_MAX;
  uint64_t bits = 0;
#pragma GCC unroll 4
  for (size_t i = 0; i < from.size(); i += 8) {
    const auto word = pmem::Load<uint64_t>(&from[i]);
    pmem::Store(word, to + i);
    crc = _mm_crc32_u64(crc, word);
    bits += _mm_popcnt_u64(word);
  }
  return {~static_cast<uint32_t>(crc), static_cast<uint32_t>(bits)};
}

void TryFusing(size_t size) {
  const std::string entry(size, 'x');
  const pmem::BlockBuffer buffer(8 * kMiB);
  const auto place = [&](size_t i) {
    return buffer.data() + i * size % buffer.size();
  };
  std::array<uint64_t, 2> sums{};
  Compare(
      absl::StrFormat("Copy, count and checksum in one pass, %d B", size),
      64 * kMiB / size,
      [&](size_t i) {
        pmem::StoreBytes(entry, place(i));
        const pmem::Digest digest = pmem::ExtendDigest({}, {place(i), size});
        sums[0] += uint64_t{digest.crc} + digest.set_bits;
      },
      [&](size_t i) {
        const pmem::Digest digest = CopyAndDigest(entry, place(i));
        sums[1] += uint64_t{digest.crc} + digest.set_bits;
      });
  FIRMLOG_CHECK(sums[0] == sums[1]);
}

void TryHugePages() {
  constexpr size_t kEntryBytes = 256;
  const std::string entry(kEntryBytes, 'x');
  const auto append_to = [&entry](const Mapped& journal, int advice) -> Way {
    FIRMLOG_CHECK(madvise(journal.data, journal.size, advice) == 0);
    std::fill_n(journal.data, journal.size, '\0');
    return [&entry, &journal](size_t i) {
      pmem_memcpy(journal.data + i * kEntryBytes, entry.data(), kEntryBytes,
                  PMEM_F_MEM_NONTEMPORAL);
    };
  };
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS;
  const Mapped small(128 * kMiB, PROT_READ | PROT_WRITE, kFlags, -1);
  const Mapped huge(128 * kMiB, PROT_READ | PROT_WRITE, kFlags, -1);
  Compare("Huge pages under an emulated journal, 256 B",
          small.size / kEntryBytes, append_to(small, MADV_NOHUGEPAGE),
          append_to(huge, MADV_HUGEPAGE));
}

void TryIoUring(const std::string& directory) {
  io_uring ring{};
  if (io_uring_queue_init(4, &ring, 0) != 0) {
    absl::PrintF("| io_uring | | | not available |\n");
    return;
  }
  const pmem::UniqueFd file = NewFile(directory, 16 * kMiB, O_DIRECT);
  const pmem::BlockBuffer blocks(2 * pmem::kBlockBytes);
  blocks.Clear();
  const auto write = [&](size_t count) -> Way {
    return [&, size = count * pmem::kBlockBytes](size_t i) {
      const iovec bytes{blocks.data(), size};
      FIRMLOG_CHECK(pwritev2(file.get(), &bytes, 1, i * size, RWF_DSYNC) > 0);
    };
  };
  const auto submit = [&](size_t count, bool poll) -> Way {
    return [&, count, poll](size_t i) {
      for (size_t block = i * count; block < (i + 1) * count; ++block) {
        io_uring_sqe* const request = io_uring_get_sqe(&ring);
        io_uring_prep_write(request, file.get(), blocks.data(),
                            pmem::kBlockBytes, block * pmem::kBlockBytes);
        request->rw_flags = RWF_DSYNC;
      }
      FIRMLOG_CHECK(io_uring_submit(&ring) > 0);
      for (size_t left = count; left > 0; --left) {
        io_uring_cqe* done = nullptr;
        while (poll && io_uring_peek_cqe(&ring, &done) != 0) sched_yield();
        FIRMLOG_CHECK(io_uring_wait_cqe(&ring, &done) == 0 && done->res > 0);
        io_uring_cqe_seen(&ring, done);
      }
    };
  };
  Compare("io_uring for a barrier on `block`, sleeping", 500, write(1),
          submit(1, false));
  Compare("io_uring for a barrier on `block`, polling", 500, write(1),
          submit(1, true));
  Compare("Two overlapping syncs, for one of both groups", 500, write(2),
          submit(2, false));
  io_uring_queue_exit(&ring);
}

void TryMappedReads(const std::string& directory) {
  const pmem::UniqueFd file = NewFile(directory, 64 * kMiB, 0);
  const Mapped mapped(64 * kMiB, PROT_READ, MAP_SHARED, file.get());
  std::string chunk(kChunkBytes, '\0');
  const uint32_t crc = pmem::Crc32c(0, chunk);
  Compare(
      "Mapped reads of a cached archive, 256 KiB and its checksum",
      mapped.size / kChunkBytes,
      [&](size_t i) {
        FIRMLOG_CHECK(pread(file.get(), chunk.data(), kChunkBytes,
                            i * kChunkBytes) == kChunkBytes);
        FIRMLOG_CHECK(pmem::Crc32c(0, chunk) == crc);
      },
      [&](size_t i) {
        FIRMLOG_CHECK(pmem::Crc32c(0, {mapped.data + i * kChunkBytes,
                                       kChunkBytes}) == crc);
      });
}

void TryGrowingAtOnce(const std::string& directory) {
  const std::string chunk(kChunkBytes, 'x');
  const auto fill = [&](bool at_once) -> Way {
    return [&, at_once](size_t /*i*/) {
      constexpr size_t kFileBytes = 64 * kMiB;
      const pmem::UniqueFd file = NewFile(directory, 0, 0);
      FIRMLOG_CHECK(!at_once || fallocate(file.get(), 0, 0, kFileBytes) == 0);
      for (size_t done = 0; done < kFileBytes; done += kChunkBytes) {
        FIRMLOG_CHECK(write(file.get(), chunk.data(), kChunkBytes) > 0);
        sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
      }
      FIRMLOG_CHECK(fdatasync(file.get()) == 0);
    };
  };
  Compare("Allocating an archive file at once, 64 MiB written and synced", 1,
          fill(false), fill(true));
}

void TryPackedReads() {
  std::string packed;
  FIRMLOG_CHECK(PackRecord(std::string(128, 'x'), "", {}, packed).ok());
  std::string_view rest = packed;
  const RecordView record = NextRecord(rest);
  constexpr size_t kRecordsInChunk = 1800;
  server::WireWriter encoded;
  std::string copied;
  Compare(
      "Sending a record of 128 B as it is stored, without encoding", 2'000'000,
      [&](size_t i) {
        if (i % kRecordsInChunk == 0) encoded.Clear();
        encoded.AddReadRecord({i, INT64_MAX / 5, record});
      },
      [&](size_t i) {
        if (i % kRecordsInChunk == 0) copied.clear();
        copied.append(record.packed);
      });
}

}  // namespace
}  // namespace firmlog::bench

int main(int argc, char** argv) {
  if (argc != 2 || access(argv[1], W_OK) != 0) {
    absl::FPrintF(stderr, "usage: trials_bench DIRECTORY_ON_A_DISK\n");
    return 2;
  }
  firmlog::bench::TryFusing(256);
  firmlog::bench::TryFusing(4096);
  firmlog::bench::TryHugePages();
  firmlog::bench::TryIoUring(argv[1]);
  firmlog::bench::TryMappedReads(argv[1]);
  firmlog::bench::TryGrowingAtOnce(argv[1]);
  firmlog::bench::TryPackedReads();
  return 0;
}
