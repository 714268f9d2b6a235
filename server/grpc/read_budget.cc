#include "server/grpc/read_budget.h"

#include <algorithm>
#include <utility>

#include "server/grpc/bounds.h"
#include "server/grpc/wire.h"

namespace firmlog::server {
namespace {

constexpr size_t kMaxCutShort = 4096;

}  // namespace

bool ReadBudget::crowded() const { return own_bytes_ >= kReadBudgetBytes; }

void ReadBudget::Lend(uint64_t log_id, const engine::StoredRecord& record,
                      net::Call& call, std::optional<Loan>& loan) {
  const RecordId id{log_id, record.lsn, record.time_unix_nanos};
  const std::lock_guard lock(mutex_);
  auto shared = records_.find(id);
  if (shared == records_.end()) {
    if (shared_bytes_ >= kSharedRecordsBytes) return;
    WireWriter encoded;
    encoded.AddReadRecord(record);
    const std::string_view bytes = encoded.bytes();
    shared = records_.emplace(id, Shared{std::string(bytes)}).first;
    shared_bytes_ += bytes.size();
  }
  ++shared->second.borrowers;
  // A reader that comes back for its record is slow, and has not stalled.
  const auto resumed = std::ranges::find(cut_short_, id);
  const auto limit =
      resumed == cut_short_.end() ? kReaderStallLimit : kSlowReaderLimit;
  if (resumed != cut_short_.end()) cut_short_.erase(resumed);
  loan.emplace(*this, borrowers_.insert(borrowers_.end(),
                                        {&call, Clock::now() + limit, shared}));
}

bool ReadBudget::MakeRoom() {
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  if (shared_bytes_ < kSharedRecordsBytes) return true;
  for (Borrower& borrower : borrowers_) {
    if (borrower.call == nullptr || now < borrower.due) continue;
    if (cut_short_.size() == kMaxCutShort) cut_short_.pop_front();
    cut_short_.push_back(borrower.record->first);
    std::exchange(borrower.call, nullptr)->WakeFromAfar();
  }
  return false;
}

void ReadBudget::Return(std::list<Borrower>::iterator place) {
  const std::lock_guard lock(mutex_);
  if (Shared& shared = place->record->second; --shared.borrowers == 0) {
    shared_bytes_ -= shared.bytes.size();
    records_.erase(place->record);
  }
  borrowers_.erase(place);
}

}  // namespace firmlog::server
