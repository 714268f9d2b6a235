// The control block: where the last checkpoint is.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_CONTROL_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_CONTROL_H_

#include <array>
#include <cstdint>

#include "pmem/control_block.h"
#include "pmem/page_store.h"
#include "server/engine/base/tuning.h"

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

// A counter's first number is a time in microseconds, so that a new store does
// not repeat one that it replaces. It is one more than a multiple of this, so
// that a repair can tell where they began.
inline constexpr uint64_t kFirstNumberStep = 1000;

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
  // Positions of entries that were cut, but share a block with kept ones and so
  // could not be erased. Unused places hold 0.
  std::array<uint64_t, 8> cuts{};
  uint64_t reserved = 0;
};
static_assert(sizeof(Control) == sizeof(pmem::ControlBlock::Value));

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_CONTROL_H_
