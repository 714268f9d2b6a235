// Finds every intact entry after a checkpoint, whatever lies between them.

#ifndef FIRMLOG_SERVER_TOOLS_JOURNAL_SCAN_H_
#define FIRMLOG_SERVER_TOOLS_JOURNAL_SCAN_H_

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "pmem/poplog_reader.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/store/store_files.h"

namespace firmlog::tools {

// Entries that were durable, and are no longer intact.
struct Hole {
  uint64_t first_sequence = 0;
  uint64_t count = 0;
  std::string path;
  uint64_t offset = 0;
  // What the first one's bytes say, unchecked, if it looks like an append.
  std::vector<engine::AppendFields> appends;
  bool shared = false;  // It looks like a commit of several parts.
};

// It writes nothing. One thread; the arguments must outlive it.
class JournalScan {
 public:
  JournalScan(pmem::Medium& medium, const engine::StoreFiles& store,
              const engine::Control& control);

  // Gives entries and holes in order, and stops at a torn tail. Call it once.
  absl::Status Run(absl::FunctionRef<absl::Status(const pmem::Entry&)> on_entry,
                   absl::FunctionRef<void(const Hole&)> on_hole);

  // What is wrong with whole files.
  const std::vector<std::string>& problems() const { return problems_; }
  // Later entries were acknowledged, or a missing or short file may have held
  // some.
  bool end_unknown() const { return end_unknown_; }
  // The files with entries after the checkpoint, or with damage.
  const std::set<std::string>& used_paths() const { return used_paths_; }

 private:
  // Returns false to stop. `position` is the entry's.
  using Visitor = absl::FunctionRef<absl::StatusOr<bool>(const pmem::Entry&,
                                                         uint64_t position)>;

  absl::Status OpenFiles();
  absl::Status ForEachIntact(Visitor visit);
  absl::StatusOr<Hole> Examine(engine::JournalPoint after,
                               uint64_t next_sequence);
  uint64_t SectionOf(uint64_t position) const {
    return (position - 1) / file_bytes_;
  }
  // Null if the file is missing.
  pmem::Region* RegionOf(uint64_t section) const {
    return regions_[section % regions_.size()].get();
  }
  uint64_t StoredBytesOf(uint64_t section) const {
    return stored_bytes_[section % stored_bytes_.size()];
  }
  std::string PathOf(uint64_t section) const {
    return store_.JournalPath(section % regions_.size());
  }

  pmem::Medium& medium_;
  const engine::StoreFiles& store_;
  const engine::Control& control_;
  const uint64_t file_bytes_;
  const uint64_t section_limit_;
  uint64_t max_sequence_;
  uint64_t acknowledged_ = 0;  // According to the watermark.
  // That, or the last entry that an intact one, even a leftover, knows to be
  // durable.
  uint64_t durable_ = 0;
  std::vector<std::unique_ptr<pmem::Region>> regions_;
  // How much of each region its file really has.
  std::vector<uint64_t> stored_bytes_;
  std::vector<std::string> problems_;
  std::set<std::string> used_paths_;
  bool end_unknown_ = false;
};

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_JOURNAL_SCAN_H_
