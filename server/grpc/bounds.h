// What gRPC's callers can make the daemon hold. docs/daemon.md lists these.

#ifndef FIRMLOG_SERVER_GRPC_BOUNDS_H_
#define FIRMLOG_SERVER_GRPC_BOUNDS_H_

#include <chrono>
#include <cstddef>

namespace firmlog::server {

// Past each, a new call gets kLimitReached. They are counted apart so that
// neither following reads nor callers without rights can lock a writer or an
// operator out.
inline constexpr size_t kMaxStreams =
    10'000;  // Each: reads, sessions, workers.
inline constexpr size_t kMaxUnaryCalls = 10'000;
inline constexpr size_t kMaxHealthCalls = 10'000;
inline constexpr size_t kMaxReflections = 64;
// Connections with fewer calls than this have as many again, so that one with
// thousands cannot lock them out.
inline constexpr size_t kFewCalls = 16;
// Each may keep a copy of the state, and trimmed files.
inline constexpr size_t kMaxBackups = 2;

inline constexpr size_t kMaxAppendMessageBytes = size_t{4} << 20;
inline constexpr size_t kMaxOtherMessageBytes = size_t{16} << 10;
// Read and GetLatest may have a key besides. The requests that need this add up
// to no more than the budget while their calls last, each in about four copies.
inline constexpr size_t kLongRequestsBudgetBytes = size_t{32} << 20;
inline constexpr size_t kMaxHealthMessageBytes = size_t{1} << 10;
// Up to this, a longer message still gets a typed refusal.
inline constexpr size_t kMaxTypedRefusalBytes = size_t{16} << 20;

// A session is not read while it has this much unanswered. Results that its
// client has not taken count as batches, and a commit's as one for each append.
inline constexpr size_t kSessionWindowBytes = size_t{4} << 20;
inline constexpr size_t kSessionWindowBatches = 2048;
// A response of results is closed at this, far below the 4 MiB that clients
// take.
inline constexpr size_t kSessionResponseBytes = size_t{1} << 20;

// With this much in the engine, a lane's appends wait their turn.
inline constexpr size_t kLaneAppendBytes = size_t{32} << 20;

// A reader has one response under way. Responses shrink once those of all
// readers add up to the budget.
inline constexpr size_t kReadChunkBytes = size_t{512} << 10;
inline constexpr size_t kSmallReadChunkBytes = size_t{16} << 10;
inline constexpr size_t kReadBudgetBytes = size_t{32} << 20;
// Then a record larger than a small chunk comes from a pool of this size. While
// readers wait for room there, one that stalls for this long is ended.
inline constexpr size_t kSharedRecordsBytes = size_t{96} << 20;
inline constexpr std::chrono::seconds kReaderStallLimit{3};
// Likewise, for one that has then resumed.
inline constexpr std::chrono::seconds kSlowReaderLimit{60};

// A worker is given no more records while this much waits for it, or a small
// chunk once what waits for all workers adds up to the budget. It is not read
// while it has a session's window unanswered, or all have the budget.
inline constexpr size_t kWorkResponseBytes = size_t{1} << 20;
inline constexpr size_t kWorkBudgetBytes = size_t{64} << 20;

// A client is pinged after this much silence, and dropped after as much again.
inline constexpr std::chrono::seconds kClientPatience{60};
// It bounds the descriptors that users who are not admitted can hold.
inline constexpr int kMaxRefusalsPerSecond = 32;

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_BOUNDS_H_
