// The kinds of journal entries.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_ENTRY_TYPE_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_ENTRY_TYPE_H_

#include <cstdint>

namespace firmlog::engine {

// The first byte of a payload.
enum class EntryType : uint8_t {
  kAppend = 1,
  kCreateLog = 2,
  kUpdateLog = 3,
  kDeleteLog = 4,
  kFence = 5,
  kTrim = 6,
  kSetCursor = 7,
  kDeleteCursor = 8,
  kDeleteProducer = 9,
  kExpireProducers = 10,
  kRedate = 11,
  kAtomic = 12,
  kForgetClients = 13,
  kSetQueue = 14,
  kDeleteQueue = 15,
  kLineage = 16,
  kProgress = 17,  // Only as a part of kAtomic.
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_ENTRY_TYPE_H_
