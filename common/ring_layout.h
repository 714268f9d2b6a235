// The shared-memory ring, version 1: what the daemon and its clients agree on.
// docs/ring.md describes the protocol. Integers are little-endian.

#ifndef FIRMLOG_COMMON_RING_LAYOUT_H_
#define FIRMLOG_COMMON_RING_LAYOUT_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace firmlog::ring {

inline constexpr std::array<char, 8> kMagic = {'F', 'I', 'R', 'M',
                                               'R', 'I', 'N', 'G'};
inline constexpr uint32_t kVersion = 1;

// The first bytes that a client sends on the daemon's socket.
struct Hello {
  std::array<char, 8> magic;
  // The layout versions that the client speaks.
  uint32_t min_version;
  uint32_t max_version;
};
static_assert(sizeof(Hello) == 16);
static_assert(offsetof(Hello, min_version) == 8);
static_assert(offsetof(Hello, max_version) == 12);

// The daemon's reply. With reason 0 it carries the ring's memfd.
struct Welcome {
  std::array<char, 8> magic;
  uint32_t version;
  uint16_t reason;  // A firmlog.v1.Reason.
  uint16_t message_size;
  std::array<char, 240> message;
};
static_assert(sizeof(Welcome) == 256);
static_assert(offsetof(Welcome, version) == 8);
static_assert(offsetof(Welcome, reason) == 12);
static_assert(offsetof(Welcome, message_size) == 14);
static_assert(offsetof(Welcome, message) == 16);

// Requests are numbered from 1. Number n uses slot (n - 1) % kSlots of both
// arrays, so a client has at most kSlots whose completion it has not read.
inline constexpr uint32_t kSlots = 512;

inline constexpr uint16_t kSubmissionResume = 1;
inline constexpr uint16_t kSubmissionExpectsKeyLsn = 2;
// The data starts with a Numbering.
inline constexpr uint16_t kSubmissionNumbered = 4;
inline constexpr uint16_t kSubmissionResent = 8;
// In place of names and records, the data has a serialized firmlog.v1.Commit of
// `records_size` bytes.
inline constexpr uint16_t kSubmissionCommit = 16;
inline constexpr uint16_t kSubmissionFlags = 31;

struct Numbering {
  std::array<char, 16> client_id;
  uint64_t batch_number;
  uint64_t answered_below;
  uint64_t after_batch;
};
static_assert(sizeof(Numbering) == 40);

// One batch; the fields are those of firmlog.v1.AppendRequest.
struct alignas(64) Submission {
  // Stored last, to publish the slot.
  uint64_t number;
  // Where in the mapping the log's name, the producer's name and the packed
  // records lie, end to end: in `inline_data` or in the arena.
  uint32_t data_offset;
  uint32_t records_size;
  uint8_t log_size;
  uint8_t producer_size;
  uint16_t flags;
  uint32_t reserved;  // Zero.
  uint64_t log_id;
  uint64_t sequence;
  uint64_t fence_token;
  uint64_t expected_next_lsn;
  uint64_t expected_key_lsn;
  std::array<char, 192> inline_data;
};
static_assert(sizeof(Submission) == 256);
static_assert(offsetof(Submission, data_offset) == 8);
static_assert(offsetof(Submission, records_size) == 12);
static_assert(offsetof(Submission, log_size) == 16);
static_assert(offsetof(Submission, producer_size) == 17);
static_assert(offsetof(Submission, flags) == 18);
static_assert(offsetof(Submission, log_id) == 24);
static_assert(offsetof(Submission, sequence) == 32);
static_assert(offsetof(Submission, fence_token) == 40);
static_assert(offsetof(Submission, expected_next_lsn) == 48);
static_assert(offsetof(Submission, expected_key_lsn) == 56);
static_assert(offsetof(Submission, inline_data) == 64);

inline constexpr uint8_t kCompletionFailed = 1;
inline constexpr uint8_t kCompletionDuplicate = 2;

// The answer: a firmlog.v1.AppendResponse or, if it failed, a firmlog.v1.Error.
struct alignas(64) Completion {
  // Stored last, to publish the slot.
  uint64_t number;
  uint8_t flags;
  // The leader's address lies in `message`, after the message itself.
  uint8_t leader_size;
  uint16_t reason;
  uint16_t outcome;
  uint16_t message_size;
  uint64_t first_lsn;
  uint64_t last_lsn;
  int64_t time_unix_nanos;
  uint64_t log_id;
  uint64_t actual;
  uint64_t actual_end;
  std::array<char, 256> message;
};
static_assert(sizeof(Completion) == 320);
static_assert(offsetof(Completion, flags) == 8);
static_assert(offsetof(Completion, leader_size) == 9);
static_assert(offsetof(Completion, reason) == 10);
static_assert(offsetof(Completion, outcome) == 12);
static_assert(offsetof(Completion, message_size) == 14);
static_assert(offsetof(Completion, first_lsn) == 16);
static_assert(offsetof(Completion, last_lsn) == 24);
static_assert(offsetof(Completion, time_unix_nanos) == 32);
static_assert(offsetof(Completion, log_id) == 40);
static_assert(offsetof(Completion, actual) == 48);
static_assert(offsetof(Completion, actual_end) == 56);
static_assert(offsetof(Completion, message) == 64);

// A stored commit has one for each append, written over its submission's data.
// The completion's `actual` says how many.
struct PartResult {
  uint64_t first_lsn;
  uint64_t last_lsn;
  int64_t time_unix_nanos;
  uint64_t log_id;
};
static_assert(sizeof(PartResult) == 32);

// Enough for a commit's data of this size, and then for its results: it has at
// most 256 appends, and each takes 7 bytes or more.
constexpr size_t RoomForCommit(size_t data_size) {
  return std::max(data_size, std::min(5 * data_size, 256 * sizeof(PartResult)));
}

inline constexpr size_t kArenaBytes = size_t{4} << 20;

// The whole memfd. A side sets its flag to 1 before it sleeps on the socket.
// The other, after publishing, swaps a set flag to 0 and sends one byte.
struct Mapping {
  alignas(64) uint32_t daemon_sleeping;
  // Hints: the CPU that each side last ran on, plus 1. Two that share a CPU
  // yield to each other at once, since polling would only be in the way.
  uint32_t daemon_cpu;
  alignas(64) uint32_t client_sleeping;
  uint32_t client_cpu;
  alignas(4096) std::array<Submission, kSlots> submissions;
  std::array<Completion, kSlots> completions;
  // The client's to manage. A batch's bytes are free again once it is complete.
  std::array<char, kArenaBytes> arena;
};
static_assert(offsetof(Mapping, daemon_cpu) == 4);
static_assert(offsetof(Mapping, client_sleeping) == 64);
static_assert(offsetof(Mapping, client_cpu) == 68);
static_assert(offsetof(Mapping, submissions) == 4096);
static_assert(offsetof(Mapping, completions) == 135168);
static_assert(offsetof(Mapping, arena) == 299008);
static_assert(sizeof(Mapping) == 4493312);

}  // namespace firmlog::ring

#endif  // FIRMLOG_COMMON_RING_LAYOUT_H_
