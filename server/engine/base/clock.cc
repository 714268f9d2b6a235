#include "server/engine/base/clock.h"

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <vector>

#include "absl/strings/str_format.h"
#include "firmlog/units.h"

namespace firmlog::engine {
namespace {

using Skip = ClockState::Skip;

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kMinute = 60 * kSecond;
constexpr int64_t kHour = 60 * kMinute;
// A step of up to this much is taken as it comes.
constexpr int64_t kTolerance = 2 * kSecond;
// So is a stop or a stall of up to this long.
constexpr int64_t kShortAbsence = 10 * kSecond;
constexpr int64_t kForwardPatience = 10 * kMinute;
// 2020. An earlier time is that of a clock that has never been set.
constexpr int64_t kEarliestTime = 1'577'836'800 * kSecond;

// Going back rewrites records' times, so the further, the longer it waits.
int64_t BackwardPatience(int64_t distance) {
  return std::clamp(distance, kForwardPatience, 24 * kHour);
}

}  // namespace

Clock::Clock(const Options& options)
    : options_(options), unchecked_(options.clock && !options.steady_clock) {
  Set(options_.Now());
  since_ = Steady();
}

int64_t Clock::Steady() const {
  if (unchecked_) return options_.clock();
  if (options_.steady_clock) return options_.steady_clock();
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

void Clock::Set(int64_t time) {
  offset_.store(time - Steady());
  checked_.time = time;
}

int64_t Clock::Ago(std::chrono::nanoseconds age) const {
  const std::lock_guard lock(mutex_);
  // Not from Now(), which may have leapt since it was checked.
  int64_t time = checked_.time - age.count();
  for (const Skip& skip : checked_.skips) {
    if (time > 0 && time < skip.to) time -= skip.size();
  }
  return time;
}

ClockState Clock::state() const {
  const std::lock_guard lock(mutex_);
  // After a leap, only Check() makes the skips fit the time.
  const int64_t now = Now();
  return {now - checked_.time > kShortAbsence ? checked_.time : now,
          checked_.skips};
}

void Clock::Resume(const ClockState& saved) {
  if (unchecked_) return;
  const std::lock_guard lock(mutex_);
  checked_.skips = saved.skips;
  const int64_t now = checked_.time;
  if (now - saved.time > kShortAbsence) {
    Jump(saved.time, now);
  } else if (saved.time - now > kTolerance) {
    Set(saved.time);
  }
  Compare();
}

void Clock::Check() {
  const std::lock_guard lock(mutex_);
  Compare();
}

void Clock::Compare() {
  const int64_t now = Now();
  const int64_t wall = options_.Now();
  const int64_t after = Now();
  const int64_t last = std::exchange(checked_.time, now);
  if (unchecked_) return;
  if (now - last > kShortAbsence || last - now > kTolerance) Jump(last, now);

  // The thread may have been held up between the readings.
  const int64_t error = wall - std::clamp(wall, now, std::max(now, after));
  if (std::abs(error) <= kTolerance) {
    offset_ += error;
    checked_.time += error;
    if (std::exchange(doubt_, 0) != 0) since_ = Steady();
    return;
  }
  const bool is_news = doubt_ == 0 || std::abs(error - doubt_) > kTolerance;
  if (is_news) {
    doubt_ = error;
    since_ = Steady();
  }
  if (Accepts(now, wall)) {
    Tell(now, wall, "going by the clock from now on");
    Jump(now, wall);
    Set(wall);
    doubt_ = 0;
  } else if (is_news) {
    Tell(now, wall, "going by the store's time unless that lasts");
  }
}

bool Clock::Accepts(int64_t now, int64_t wall) const {
  const int64_t lasted = Steady() - since_;
  if (wall > now) return lasted >= kForwardPatience || now < kEarliestTime;
  // It was the skip that was wrong, then; but that is for a leader to say.
  const auto is_undone = [&](const Skip& skip) {
    return now - wall <= skip.size() + kTolerance &&
           now - wall > skip.size() / 2 && now - skip.to < 24 * kHour &&
           Steady() >= follows_until_;
  };
  return wall >= kEarliestTime &&
         (lasted >= BackwardPatience(now - wall) ||
          std::ranges::any_of(checked_.skips, is_undone));
}

void Clock::Jump(int64_t from, int64_t to) {
  ++jumps_;
  went_back_ |= to < from;
  std::vector<Skip> skips;
  if (to > from) skips.push_back({from, to});
  for (const Skip& skip : checked_.skips) {
    if (skip.size() > 0 && skip.from < std::min(from, to)) {
      skips.push_back({skip.from, std::min({skip.to, from, to})});
    }
  }
  if (skips.size() > checked_.skips.size()) {
    // The smaller and the older, the less it protects.
    skips.erase(std::ranges::min_element(skips, {}, [to](const Skip& skip) {
      return static_cast<double>(skip.size()) /
             static_cast<double>(to - skip.to + 1);
    }));
  }
  checked_.skips = {};
  std::ranges::copy(skips, checked_.skips.begin());
}

void Clock::Follow(const ClockState& leader) {
  if (unchecked_) return;
  const std::lock_guard lock(mutex_);
  const int64_t now = Now();
  if (std::abs(leader.time - now) > kTolerance) {
    ++jumps_;
    went_back_ |= leader.time < now;
    Set(leader.time);
  }
  checked_ = {Now(), leader.skips};
  if (doubt_ != 0) since_ = Steady();
  // A leader tells its time at least once a minute.
  follows_until_ = Steady() + 2 * kMinute;
}

void Clock::Witness(int64_t time) {
  const int64_t now = Now();
  if (unchecked_ || time <= 0 || now - time <= kShortAbsence) return;
  const std::lock_guard lock(mutex_);
  // The clock may have been set meanwhile.
  checked_.time = Now();
  if (time < checked_.time) Jump(time, checked_.time);
}

bool Clock::RulesOut(int64_t time) const {
  const std::lock_guard lock(mutex_);
  const int64_t now = checked_.time;
  return time - now > kMinute && now >= kEarliestTime && doubt_ == 0 &&
         (went_back_ || Steady() - since_ >= BackwardPatience(time - now));
}

std::chrono::nanoseconds Clock::disagreement() const {
  const std::lock_guard lock(mutex_);
  return std::chrono::nanoseconds(doubt_);
}

std::chrono::nanoseconds Clock::lately_skipped() const {
  const std::lock_guard lock(mutex_);
  int64_t sum = 0;
  for (const Skip& skip : checked_.skips) {
    if (checked_.time - skip.to < kHour) sum += skip.size();
  }
  return std::chrono::nanoseconds(sum);
}

void Clock::Tell(int64_t from, int64_t to, const char* consequence) const {
  if (!options_.on_notice) return;
  options_.on_notice(
      absl::StrFormat("the clock reads %s, and the store's time is %s: %s",
                      FormatTime(to), FormatTime(from), consequence));
}

}  // namespace firmlog::engine
