// The leases that one worker holds, and what it has yet to say of them.

#ifndef FIRMLOG_CLIENT_CPP_HOLDINGS_H_
#define FIRMLOG_CLIENT_CPP_HOLDINGS_H_

#include <cstdint>
#include <deque>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "firmlog/v1/firmlog.pb.h"
#include "firmlog/worker.h"

namespace firmlog::client {

// A firmlog.v1.Settlement without its LSN and token. One that the daemon would
// refuse for its outputs becomes a retry.
std::string EncodeSettlement(const Settlement& settlement);

// A lease is held from its delivery until its token is settled or refused. Not
// thread-safe.
class Holdings {
 public:
  struct Task {
    uint64_t token = 0;
    Delivery delivery;
  };
  // Of forgotten leases. The caller requests these stops, once it holds no lock
  // that a handler's callback could need.
  using Lost = std::vector<std::stop_source>;

  bool empty() const { return leases_.empty(); }
  bool Holds(uint64_t token) const { return leases_.contains(token); }
  bool has_task() const { return !tasks_.empty(); }
  bool has_unsent() const { return !unsent_.empty(); }

  // Takes the record out of `delivery`.
  void Hold(v1::Delivery& delivery);
  // The oldest that has not started.
  Task TakeTask();
  // Does nothing if the lease is no longer held.
  void Settle(uint64_t token, std::string encoded_settlement);
  void ReleaseTasks();

  // The rest of a firmlog.v1.WorkRequest: the settlements that fit and, to
  // `extend` them, all other leases.
  void AppendToRequest(bool extend, std::string& request);
  // For a new call: the unanswered settlements are to be sent again.
  void Rewind();

  void OnSettled(uint64_t token);
  // Returns the refusal if the loop is to fail with it.
  absl::Status OnRefused(uint64_t token, const absl::Status& refusal,
                         Lost& lost);
  void ForgetAll(Lost& lost);

 private:
  struct Lease {
    uint64_t lsn = 0;
    std::stop_source lost;
    std::string settlement;  // Empty until its handler has ended.
    bool sent = false;
    bool was_refused = false;
  };

  std::map<uint64_t, Lease> leases_;  // By token.
  std::deque<Task> tasks_;
  std::deque<uint64_t> unsent_;
};

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_HOLDINGS_H_
