#include "client/cpp/route.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "firmlog/error.h"

namespace firmlog::client {

Route::Route(std::vector<Endpoint> given)
    : given_(given.size()),
      only_rings_(std::ranges::all_of(given, &Endpoint::is_ring)),
      endpoints_(std::move(given)) {}

const Endpoint& Route::Current() const {
  return endpoints_[detour_.value_or(position_)];
}

Endpoint Route::current() const {
  const std::lock_guard lock(mutex_);
  return Current();
}

size_t Route::round_size() const {
  const std::lock_guard lock(mutex_);
  return endpoints_.size() + (detour_ ? 1 : 0);
}

bool Route::has_choice() const {
  const std::lock_guard lock(mutex_);
  return endpoints_.size() > 1;
}

Duration Route::max_pause() const {
  const std::lock_guard lock(mutex_);
  return std::chrono::milliseconds(met_group_ || given_ > 1 ? 100 : 1000);
}

void Route::Leave(const Endpoint& endpoint, const absl::Status& failure) {
  const std::lock_guard lock(mutex_);
  met_group_ = met_group_ || IsGroupRefusal(failure);
  if (endpoint != Current()) return;
  const std::optional<size_t> detour = std::exchange(detour_, std::nullopt);
  const Endpoint leader{.target = LeaderOf(failure)};
  if (!only_rings_ && IsHostAndPort(leader.target)) {
    const size_t index =
        std::ranges::find(endpoints_, leader) - endpoints_.begin();
    if (index == endpoints_.size()) {
      endpoints_.resize(given_);
      endpoints_.push_back(leader);
    }
    if (!detour) {
      detour_ = std::min(index, given_);
      return;
    }
  }
  // With the same endpoint twice in a row, a silent one would cost double.
  position_ = (position_ + 1) % endpoints_.size();
  if (detour && Current() == endpoint) {
    position_ = (position_ + 1) % endpoints_.size();
  }
}

bool Route::IsFinal(const absl::Status& failure) const {
  return IsPermanent(failure) ||
         (only_rings_ && given_ == 1 && !LeaderOf(failure).empty());
}

}  // namespace firmlog::client
