// The bounds that clients and the daemon agree on.

#ifndef FIRMLOG_LIMITS_H_
#define FIRMLOG_LIMITS_H_

#include <cstddef>
#include <cstdint>

namespace firmlog {

// Of a log, producer, cursor or queue.
inline constexpr size_t kMaxNameBytes = 128;

inline constexpr size_t kMaxHeaders = 64;
inline constexpr size_t kMaxHeaderNameBytes = 255;
inline constexpr size_t kMaxHeaderValueBytes = 65535;

// A record's size is its body, key, header names and header values, plus this
// for each header, and 8 for a writer's time. The surcharge keeps every
// encoding of a batch under 4 MiB.
inline constexpr size_t kHeaderSurchargeBytes = 8;
inline constexpr size_t kMaxRecordBytes = size_t{1} << 20;
inline constexpr size_t kMaxKeyBytes = kMaxRecordBytes;
inline constexpr size_t kMaxBatchBytes = size_t{3} << 20;
inline constexpr size_t kMaxBatchRecords = 32768;

// The largest valid batch in packed form (see records.h). A long key's size
// takes more bytes, but few such keys fit.
inline constexpr size_t kMaxPackedBatchBytes =
    kMaxBatchBytes + kMaxBatchRecords * 7 + 256;

// The appends and cursors of one commit. Their records count as one batch's.
inline constexpr size_t kMaxCommitParts = 256;
// No valid firmlog.v1.Commit is longer.
inline constexpr size_t kMaxEncodedCommitBytes = size_t{3840} << 10;

// Batches in one message of an append session.
inline constexpr size_t kMaxSessionMessageBatches = 1024;

// A retry of any of a producer's last so many batches is recognized, so a
// client keeps no more than this in flight for one producer.
inline constexpr size_t kProducerWindowBatches = 64;

// Likewise for a client, over all its logs.
inline constexpr size_t kClientWindowBatches = 2048;

// A producer whose name starts with this is forgotten after a quiet spell, and
// so is a client.
inline constexpr char kTemporaryProducerPrefix = '~';
inline constexpr int64_t kTemporaryProducerSeconds = 300;

// Of one read.
inline constexpr size_t kMaxFilters = 16;
inline constexpr size_t kMaxRegexBytes = 8192;

inline constexpr size_t kMaxCursorsPerLog = 1000;
inline constexpr size_t kMaxListPageLogs = 1000;

inline constexpr size_t kMaxQueuesPerLog = 100;
inline constexpr size_t kMaxListPagePending = 1000;
// How many records one worker may hold.
inline constexpr size_t kMaxWorkerCapacity = 1000;
// Of each kind, in one firmlog.v1.WorkRequest.
inline constexpr size_t kMaxWorkMessageLeases = 2000;
// How much is kept of a settlement's error.
inline constexpr size_t kMaxQueueErrorBytes = 256;

// An address that a member of a group advertises.
inline constexpr size_t kMaxAddressBytes = 127;

}  // namespace firmlog

#endif  // FIRMLOG_LIMITS_H_
