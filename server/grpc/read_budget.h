// Bounds the memory in responses that readers have not taken yet.

#ifndef FIRMLOG_SERVER_GRPC_READ_BUDGET_H_
#define FIRMLOG_SERVER_GRPC_READ_BUDGET_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>

#include "net/grpc/call.h"
#include "server/engine/base/reader.h"

namespace firmlog::server {

// Once it is crowded, responses are small, and each large record is kept once
// for all the readers that are being sent it. Thread-safe.
class ReadBudget {
 private:
  using Clock = std::chrono::steady_clock;
  using RecordId = std::tuple<uint64_t, uint64_t, int64_t>;  // Log, LSN, time.
  struct Shared {
    std::string bytes;
    size_t borrowers = 0;
  };
  struct Borrower {
    net::Call* call;  // Null once its loan is recalled.
    Clock::time_point due;
    std::map<RecordId, Shared>::iterator record;
  };

 public:
  // A record of a firmlog.v1.ReadResponse. The budget must outlive it.
  class Loan {
   public:
    Loan(ReadBudget& budget, std::list<Borrower>::iterator place)
        : budget_(budget), place_(place) {}
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() { budget_.Return(place_); }

    std::string_view bytes() const { return place_->record->second.bytes; }
    // Whether its call should end, to make room. The call is woken for that.
    bool recalled() const {
      const std::lock_guard lock(budget_.mutex_);
      return place_->call == nullptr;
    }

   private:
    ReadBudget& budget_;
    const std::list<Borrower>::iterator place_;
  };

  // For the bytes of a response that are not on loan.
  void Add(size_t bytes) { own_bytes_ += bytes; }
  void Subtract(size_t bytes) { own_bytes_ -= bytes; }
  bool crowded() const;

  // Leaves `loan` empty if there is no room. `call` must outlive the loan.
  void Lend(uint64_t log_id, const engine::StoredRecord& record,
            net::Call& call, std::optional<Loan>& loan);
  // If there is no room, recalls the loans of calls that have stalled.
  bool MakeRoom();

 private:
  void Return(std::list<Borrower>::iterator place);

  std::atomic<size_t> own_bytes_ = 0;
  std::mutex mutex_;  // Guards the rest.
  std::map<RecordId, Shared> records_;
  std::list<Borrower> borrowers_;
  std::deque<RecordId> cut_short_;  // The latest whose calls were ended.
  size_t shared_bytes_ = 0;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_READ_BUDGET_H_
