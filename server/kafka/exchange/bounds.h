// What Kafka's clients can make the daemon hold. docs/kafka.md lists these.

#ifndef FIRMLOG_SERVER_KAFKA_EXCHANGE_BOUNDS_H_
#define FIRMLOG_SERVER_KAFKA_EXCHANGE_BOUNDS_H_

#include <chrono>
#include <cstddef>

namespace firmlog::kafka {

// A longer request closes its connection.
inline constexpr size_t kMaxProduceBytes = size_t{100} << 20;
inline constexpr size_t kMaxOtherRequestBytes = size_t{4} << 20;
inline constexpr size_t kMaxStrangerRequestBytes = size_t{8} << 10;

// Requests and responses, of all connections. The last part is kept for those
// that hold little. Past a bound, the one of its lane that holds most is
// closed.
inline constexpr size_t kMaxHeldBytes = size_t{1} << 30;
inline constexpr size_t kReservedBytes = size_t{256} << 20;
inline constexpr size_t kModestBytes = size_t{2} << 20;
inline constexpr size_t kMaxStrangerBytes = size_t{16} << 10;

// Only produce requests overlap. The next waits while a connection has this
// much.
inline constexpr size_t kMaxOverlappingRequests = 64;
inline constexpr size_t kReadAheadBytes = size_t{8} << 20;
// With this much in the engine, a lane's batches wait their turn.
inline constexpr size_t kLaneBatchBytes = size_t{32} << 20;

// A fetch gives less while all connections hold over kReservedBytes.
inline constexpr size_t kMaxFetchBytes = size_t{4} << 20;
inline constexpr size_t kSmallFetchBytes = size_t{64} << 10;
// They are read ahead only while all hold less than this.
inline constexpr size_t kFetchAheadBytes = size_t{64} << 20;
inline constexpr std::chrono::seconds kMaxFetchWait{300};

// Members that have joined over one connection, and have not yet gone.
inline constexpr size_t kMaxMembersOfConnection = 32;

// A stranger has shown no rights yet. Past this many, a lane closes its oldest.
inline constexpr size_t kMaxStrangers = 4096;
inline constexpr std::chrono::seconds kStrangerLimit{10};
// For one that is in the middle of sending or taking a message, and for any.
inline constexpr std::chrono::seconds kStallLimit{60};
inline constexpr std::chrono::minutes kIdleLimit{10};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_EXCHANGE_BOUNDS_H_
