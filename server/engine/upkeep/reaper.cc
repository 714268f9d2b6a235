#include "server/engine/upkeep/reaper.h"

#include <algorithm>
#include <utility>

#include "pmem/check.h"

namespace firmlog::engine {
namespace {

constexpr int64_t kSecondsBetweenPasses = 3600;
// A page of a list has its price, so a longer one is asked for less often.
constexpr int64_t kRestSecondsPerPage = 2;
constexpr size_t kMaxDeadOfLog = 100'000;

}  // namespace

int64_t Reaper::NowSeconds() const {
  return archive_.signals().clock.Now() / 1'000'000'000;
}

bool Reaper::IsDue() const {
  const int64_t now = NowSeconds();
  if (now < last_pass_) return true;
  return now >= last_pass_ + rest_seconds_ &&
         (now >= next_pass_ ||
          archive_.writable_catalog().drop_count() != seen_drops_);
}

std::optional<uint64_t> Reaper::FirstOffsetOf(uint64_t log_id) {
  uint64_t offset = 0;
  const absl::Status status = runner_.Read([&](Turn& turn) {
    const State& state = turn.state();
    if (const State::Log* const log = state.FindById(log_id)) {
      offset = state.Row(*log).first.offset;
    } else if (log_id <= state.counters().last_log_id) {
      offset = UINT64_MAX;
    }
    return absl::OkStatus();
  });
  return status.ok() ? std::optional(offset) : std::nullopt;
}

absl::StatusOr<bool> Reaper::Step(ObjectStore& bucket,
                                  const std::string& home) {
  // A snapshot may have yet to send what has been trimmed.
  if (archive_.writable_catalog().has_pins()) return false;
  if (!doomed_.empty()) {
    FIRMLOG_RETURN_IF_ERROR(bucket.Delete(doomed_.back()));
    if (!ObjectName::Parse(home, doomed_.back())->due_seconds.has_value()) {
      archive_.signals().measurements.tier_deleted_objects.Add(1);
    }
    doomed_.pop_back();
    return true;
  }
  if (!after_.has_value()) {
    if (!IsDue() || !FirstOffsetOf(0).has_value()) return false;
    seen_drops_ = archive_.writable_catalog().drop_count();
    last_pass_ = NowSeconds();
    rest_seconds_ = 0;
    next_pass_ = last_pass_ + kSecondsBetweenPasses;
    after_ = "";
  }
  const absl::StatusOr<bool> goes_on = ListPage(bucket, home);
  if (goes_on.value_or(false)) return true;
  after_.reset();
  dead_.clear();
  if (goes_on.ok()) return !doomed_.empty();
  next_pass_ = rest_seconds_ = 0;
  return goes_on;
}

absl::StatusOr<bool> Reaper::ListPage(ObjectStore& bucket,
                                      const std::string& home) {
  FIRMLOG_ASSIGN_OR_RETURN(const ObjectStore::Page page,
                           bucket.List(home, *after_));
  rest_seconds_ += kRestSecondsPerPage;
  std::optional<uint64_t> log_id;
  std::optional<uint64_t> first_offset;
  for (const std::string& name : page.names) {
    if (name <= *after_ || !name.starts_with(home)) continue;
    after_ = name;
    const std::optional<ObjectName> parts = ObjectName::Parse(home, name);
    if (!parts.has_value()) continue;
    if (std::exchange(log_id, parts->log_id) != log_id)
      first_offset = FirstOffsetOf(*log_id);
    if (!first_offset.has_value()) {
      next_pass_ = 0;
      return false;
    }
    if (!dead_.empty() && (dead_.back().parts.log_id != log_id ||
                           dead_.size() == kMaxDeadOfLog)) {
      FIRMLOG_RETURN_IF_ERROR(Condemn(bucket, home));
    }
    if (parts->end_offset <= *first_offset) {
      dead_.push_back({name, *parts});
    } else {
      after_ = NameAfterLog(home, *log_id);
    }
  }
  if (!page.has_more && !dead_.empty())
    FIRMLOG_RETURN_IF_ERROR(Condemn(bucket, home));
  return page.has_more;
}

absl::Status Reaper::Condemn(ObjectStore& bucket, const std::string& home) {
  std::vector<Dead> dead = std::exchange(dead_, {});
  const int64_t now = NowSeconds();
  if (ObjectName marker = dead.back().parts; !marker.due_seconds.has_value()) {
    marker.due_seconds = now + options_.delete_after.count();
    dead.push_back({NameOfMarker(home, marker), marker});
    FIRMLOG_RETURN_IF_ERROR(bucket.Put(dead.back().name, ""));
  }
  // From the last marker that is due, back to the log's front.
  bool is_due = false;
  for (; !dead.empty(); dead.pop_back()) {
    if (const std::optional<int64_t> due = dead.back().parts.due_seconds) {
      is_due |= *due <= now;
      if (!is_due) next_pass_ = std::min(next_pass_, *due);
    }
    if (is_due) doomed_.push_back(std::move(dead.back().name));
  }
  return absl::OkStatus();
}

}  // namespace firmlog::engine
