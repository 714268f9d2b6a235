// A store's directories: locking them, telling what they hold, and making a new
// store in them.

#ifndef FIRMLOG_SERVER_ENGINE_STORE_FILES_H_
#define FIRMLOG_SERVER_ENGINE_STORE_FILES_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "pmem/control_block.h"
#include "pmem/file_header.h"
#include "pmem/medium.h"
#include "pmem/page_store.h"
#include "server/engine/options.h"
#include "server/engine/tuning.h"

namespace firmlog::engine {

// A place between two journal entries.
struct JournalPoint {
  // Bytes from the start of a journal that never wrapped.
  uint64_t position = 0;
  uint64_t sequence = 0;  // Of the entry before.
};

// The numbers that are never handed out twice.
struct Counters {
  uint64_t last_log_id = 0;
  uint64_t last_fence_token = 0;
};

// What the control block holds.
struct Control {
  JournalGeometry geometry;
  uint64_t salt = 0;
  uint64_t epoch = 0;
  // The checkpoint: the state after the entries before `point`.
  JournalPoint point;
  Counters counters;
  pmem::PageRoot pages;
  // Nothing was written after the checkpoint.
  uint64_t clean_shutdown = 0;
  uint64_t reserved = 0;
};
static_assert(sizeof(Control) == sizeof(pmem::ControlBlock::Value));

// It holds both directories locked.
struct StoreFiles {
  // Makes a new store if the directories hold none. Otherwise writes nothing.
  static absl::StatusOr<StoreFiles> Open(pmem::Medium& medium,
                                         const Options& options,
                                         const Tuning& tuning);

  std::string JournalPath(uint64_t index) const;
  std::string ControlPath() const { return journal_dir + "/control"; }
  std::string ArchiveDir() const { return data_dir + "/archive"; }

  std::string data_dir;
  std::string journal_dir;
  pmem::StoreId id{};
  uint64_t archive_block_bytes = 0;
  bool is_new = false;
  std::unique_ptr<pmem::Directory> data_lock;
  std::unique_ptr<pmem::Directory> journal_lock;
};

// How a journal of this size is divided into files.
absl::StatusOr<JournalGeometry> GeometryFor(uint64_t journal_bytes);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STORE_FILES_H_
