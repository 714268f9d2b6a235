// Two clients of a ring: the real one, and one that can break every rule.

#ifndef FIRMLOG_TESTS_RING_RING_CLIENTS_H_
#define FIRMLOG_TESTS_RING_RING_CLIENTS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/ring/connection.h"
#include "client/ring/handshake.h"
#include "pmem/unique_fd.h"

namespace firmlog::test {

// One record in packed form.
std::string Packed(std::string_view body, std::string_view key = "");

// It never spins, so that every wait needs a wake-up. Failures to attach, and
// waits that outlast kPatience, throw.
class RingClient {
 public:
  explicit RingClient(const std::string& socket_path);

  ring::Connection& connection() { return *connection_; }

  // False if the ring is full.
  bool TrySubmit(const std::string& log, std::string_view body);
  // Waits for the next answer, or fails with kUnavailable at a hang-up.
  absl::StatusOr<AppendResult> Reap();
  // Nothing else may be in flight.
  absl::StatusOr<AppendResult> Append(const ring::BatchView& batch);
  absl::StatusOr<AppendResult> Append(const std::string& log,
                                      std::string_view body);

 private:
  std::unique_ptr<ring::Connection> connection_;
};

// The mapping and its socket, bare.
class RawRing {
 public:
  explicit RawRing(const std::string& socket_path);
  RawRing(const RawRing&) = delete;
  RawRing& operator=(const RawRing&) = delete;
  ~RawRing();

  ring::Mapping& mapping() { return *mapping_; }
  char* bytes() { return reinterpret_cast<char*>(mapping_); }
  int memory() const { return memory_.get(); }
  int socket() const { return socket_.fd.get(); }
  bool daemon_sleeping() const;

  // Writes all of a valid, resuming submission but its number.
  ring::Submission& Prepare(uint64_t number, const std::string& log,
                            std::string_view body);
  // Stores the number, and rings if the daemon asks for that.
  void Publish(uint64_t number);
  bool IsComplete(uint64_t number) const;
  // Polls for the answer. Throws after kPatience.
  absl::StatusOr<AppendResult> Await(uint64_t number) const;

 private:
  const ring::DaemonSocket socket_;
  const pmem::UniqueFd memory_;
  ring::Mapping* const mapping_;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_RING_RING_CLIENTS_H_
