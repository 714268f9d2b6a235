// firmlog's own PopLog, as the engine drives it, for one lap of a new file.

#ifndef FIRMLOG_BENCH_PAPERS_JOURNAL_H_
#define FIRMLOG_BENCH_PAPERS_JOURNAL_H_

#include <memory>
#include <string>

#include "bench/papers/harness.h"
#include "pmem/bytes.h"
#include "pmem/poplog_reader.h"
#include "pmem/poplog_writer.h"

namespace firmlog::bench {

class Journal {
 public:
  // With room for `count` payloads of `size` bytes. `medium` must outlive it.
  Journal(pmem::Medium& medium, const std::string& path, size_t count,
          size_t size)
      : writer_({.unit_bytes = medium.traits().unit_bytes,
                 .window_bytes = kWindowBytes,
                 .buffer_bytes = kWindowBytes,
                 .epoch = 1},
                NewBuffer()),
        entry_bytes_(pmem::AlignUp(pmem::PaddedEntryBytes(size),
                                   medium.traits().unit_bytes)) {
    NewWrittenFile(path, count * entry_bytes_);
    region_ = Must(medium.OpenRegion(path));
    Must(region_->Zero(0, region_->size()));
    Must(region_->Barrier());
    writer_.MoveTo(*region_, 0, 0);
  }

  uint64_t Append(std::string_view payload) {
    return writer_.Append(
        payload.size(), [payload](char* to) { pmem::StoreBytes(payload, to); });
  }

  // One barrier for all since the last. Returns the last sequence number.
  uint64_t Commit() {
    const pmem::Group group = writer_.CloseGroup();
    Must(group.Persist());
    writer_.MarkDurable(group);
    return group.last_sequence;
  }

  // Requires that it holds Payload(0, size) and so on. On a disk, each must
  // have had its own barrier.
  void Verify(size_t count, size_t size) const {
    pmem::PopLogReader reader(kWindowBytes, 0);
    reader.MoveTo(*region_, 0);
    for (size_t i = 0; i < count; ++i) {
      const auto entry = Must(reader.EntryAt(i * entry_bytes_, i + 1, i + 1));
      Require(entry && entry->payload == Payload(i, size),
              "the journal lost an entry");
    }
  }

 private:
  static constexpr size_t kWindowBytes = 1 << 20;

  // Pre-faulted, as it is after a daemon's first moments.
  static pmem::Mapping NewBuffer() {
    pmem::Mapping buffer = Must(pmem::Mapping::Mirrored(kWindowBytes));
    ZeroLines({buffer.data(), 2 * kWindowBytes});
    return buffer;
  }

  pmem::PopLogWriter writer_;
  const size_t entry_bytes_;
  std::unique_ptr<pmem::Region> region_;
};

}  // namespace firmlog::bench

#endif  // FIRMLOG_BENCH_PAPERS_JOURNAL_H_
