#include "server/engine/sequencer/request.h"

#include <algorithm>

#include "firmlog/limits.h"
#include "server/engine/base/errors.h"

namespace firmlog::engine {

bool Session::Stops(const AppendRequest& request) const {
  const uint64_t earlier = request.after_batch;
  return earlier != 0 && earlier >= request.stamp.answered_below &&
         (earlier <= dropped_through_ ||
          std::ranges::binary_search(refused_, earlier));
}

void Session::Note(const AppendRequest& request) {
  const BatchStamp& stamp = request.stamp;
  failed_ =
      !request.status.ok() && (stamp.number == 0 || IsPassing(request.status));
  if (request.status.ok() || failed_) return;
  refused_.erase(refused_.begin(),
                 std::ranges::lower_bound(refused_, stamp.answered_below));
  if (refused_.size() == kClientWindowBatches) {
    dropped_through_ = std::max(dropped_through_, refused_.front());
    refused_.erase(refused_.begin());
  }
  refused_.insert(std::ranges::upper_bound(refused_, stamp.number),
                  stamp.number);
}

}  // namespace firmlog::engine
