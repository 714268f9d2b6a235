// Versions of a set of pages, replaced atomically by writing only what changed.

#ifndef FIRMLOG_PMEM_PAGE_STORE_H_
#define FIRMLOG_PMEM_PAGE_STORE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <queue>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pmem/bytes.h"
#include "pmem/file_header.h"
#include "pmem/medium.h"

namespace firmlog::pmem {

// The first line is the store's; the rest is the caller's.
struct alignas(kLineBytes) Page {
  std::array<char, kBlockBytes> bytes;
};

struct PageChange {
  uint32_t id = 0;
  // Bit i is set if line i differs from the version before.
  uint64_t dirty_lines = 0;
  const Page* page = nullptr;
};

// Names one version. The caller keeps it in its control block.
struct PageRoot {
  uint64_t version = 0;
  uint32_t page_count = 0;
  uint32_t file_count = 0;
  // The sum of the pages' checksums. Without it, a rotted page would give way
  // to an older copy unnoticed.
  uint64_t checksum_sum = 0;
  uint32_t micro_log_bytes = 0;
  uint32_t micro_log_crc = 0;
};

// A changed page is copied to a free slot under the new version number. On a
// byte-addressable medium, one with few changed lines has just those lines put
// in a micro-log, which is applied in place once the new root is durable.
// Either way the version before stays whole until then.
//
// The cycle is Stage(), persist the root, Settle(). One thread at a time.
class PageStore {
 public:
  struct Options {
    // About where the two break even in DRAM, with the micro-log writing under
    // a third of the bytes. On slower memory that point is higher.
    int micro_log_max_lines = 8;
    // For new files.
    uint64_t micro_log_bytes = uint64_t{1} << 20;
    uint32_t min_file_slots = 256;
  };

  // Makes the files of a store with no pages, and returns its root. The caller
  // syncs the directory.
  static absl::StatusOr<PageRoot> Create(Medium& medium,
                                         const std::string& directory,
                                         const StoreId& store,
                                         const Options& options);

  // Reads the version that `root` names into `pages`, and writes nothing. Call
  // Settle() once `root` is known to be durable.
  static absl::StatusOr<std::unique_ptr<PageStore>> Open(
      Medium& medium, std::string directory, const StoreId& store,
      const Options& options, const PageRoot& root,
      std::vector<std::unique_ptr<Page>>& pages);

  // Adds files until there are `free_slots`. Call it at least once before the
  // first Stage(). It is safe to retry.
  absl::Status Reserve(size_t free_slots);

  // How many pages it could hold, with the space that its filesystem has now,
  // and still replace them all in one version.
  absl::StatusOr<size_t> Capacity() const;

  // Makes the next version durable, in as many reserved slots as there are
  // changes. New pages take the next ids, and come in order.
  absl::StatusOr<PageRoot> Stage(std::span<const PageChange> changes);

  // Finishes what the durable root began, and frees the version before it.
  absl::Status Settle();

  // All that Stage() and Settle() have written.
  uint64_t bytes_written() const { return bytes_written_; }

 private:
  struct Slot {
    uint32_t file = 0;
    uint32_t block = 0;  // Never 0, which is the file's header.

    auto operator<=>(const Slot&) const = default;
  };
  struct Placement {
    Slot slot;
    uint32_t crc = 0;
  };
  // A line of the micro-log. The lines that it names follow it.
  struct MicroRecord {
    Slot slot;
    uint64_t lines = 0;
  };

  PageStore(Medium& medium, std::string directory, const StoreId& store,
            const Options& options, const PageRoot& root);

  absl::Status LoadMicroLog();
  bool Fits(const MicroRecord& record, const char* lines) const;
  absl::Status LoadPages(std::vector<std::unique_ptr<Page>>& pages);
  void CarryMicroLog(const std::vector<std::unique_ptr<Page>>& pages);
  absl::StatusOr<PageRoot> WriteVersion(std::span<const PageChange> changes);
  bool StageInMicroLog(const PageChange& change, const char* image);
  // Calls `visit(record, lines)` for each record of the staged micro-log.
  template <typename Visit>
  absl::Status ForEachMicroRecord(Visit visit) const;
  absl::Status ApplyMicroRecord(const MicroRecord& record, const char* lines);
  absl::Status WriteSlots(Slot first, std::string_view bytes,
                          size_t offset = 0);
  absl::Status Barrier();

  Medium& medium_;
  const std::string directory_;
  const StoreId store_;
  const Options options_;
  PageRoot root_;

  std::vector<std::unique_ptr<Region>> files_;
  std::vector<bool> unsynced_files_;
  std::unique_ptr<Region> micro_log_;
  std::unique_ptr<BlockBuffer> micro_log_image_;
  size_t micro_log_staged_ = 0;  // Bytes that are yet to be applied.
  // Pages that the root's micro-log patches, on a medium that cannot apply it.
  // The next version copies them.
  std::map<uint32_t, Page> carried_;

  std::vector<Placement> placements_;  // By page id.
  std::priority_queue<Slot, std::vector<Slot>, std::greater<>> free_;
  std::vector<Slot> superseded_;  // Free once the new root is durable.
  std::vector<Slot> abandoned_;   // Of a version that never got its root.
  bool recovering_ = true;
  uint64_t bytes_written_ = 0;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_PAGE_STORE_H_
