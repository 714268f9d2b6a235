// The rows of a queue's progress, beside a plain set.

#include "server/engine/state/queue_table.h"

#include <random>
#include <set>

#include "server/engine/queue/queue_image.h"
#include "server/engine/state/state.h"
#include "tests/support/environment.h"
#include "tests/support/status_macros.h"

namespace firmlog::engine {
namespace {

constexpr uint64_t kRecords = 6 * FinishedRow::kSpan + 100;

class QueueTableTest : public testing::Test {
 protected:
  void Start(uint64_t floor) {
    state_ = std::make_unique<State>();
    const std::string records(kRecords * kRecordWordBytes, '\0');
    ASSERT_TRUE(
        state_->Apply(CreateLogEntry{1, "log", StoredSettings::From({})}));
    ASSERT_TRUE(state_->Apply(AppendEntry{
        .fields = {.record_count = kRecords, .log_id = 1, .first_lsn = 1},
        .records = records}));
    ASSERT_TRUE(state_->Apply(
        SetQueueEntry{{.log_id = 1, .id = 2, .floor = floor}, "q"}));
    unfinished_.clear();
    for (uint64_t lsn = floor; lsn <= kRecords; ++lsn) unfinished_.insert(lsn);
  }

  void Apply(ProgressBuilder progress) {
    progress.fields.log_id = 1;
    progress.fields.queue_id = 2;
    Entry entry(std::in_place_type<AtomicEntry>);
    std::get<AtomicEntry>(entry).progress = progress.entry();
    ASSERT_TRUE(state_->Replay(EncodeEntry(entry)));
  }

  // From `first` on, every `step`th.
  void Finish(uint64_t first, uint64_t end, uint64_t step = 1) {
    ProgressBuilder progress;
    for (uint64_t lsn = first; lsn < std::min(end, kRecords + 1); lsn += step) {
      progress.Finish(lsn);
      unfinished_.erase(lsn);
    }
    Apply(progress);
  }

  void Reload() {
    std::vector<std::unique_ptr<pmem::Page>> pages;
    for (const auto& page : state_->heap().pages().Share().Pages())
      pages.push_back(std::make_unique<pmem::Page>(*page));
    state_ = test::Must(
        State::Load(std::move(pages), state_->counters(), "the test"));
  }

  const QueueTable::Queue& queue() const { return *state_->queues().Find(2); }

  void ExpectAlike() {
    const QueueTable& table = state_->queues();
    QueueImage image;
    while (!image.CopySome(*state_, queue())) {
    }
    auto next = unfinished_.begin();
    for (uint64_t lsn = 1; lsn <= kRecords; ++lsn) {
      if (next != unfinished_.end() && *next < lsn) ++next;
      const uint64_t expected =
          next == unfinished_.end() ? kRecords + 1 : *next;
      ASSERT_TRUE(table.IsFinished(queue(), lsn) == (expected != lsn) &&
                  image.NextUnfinished(lsn) == expected)
          << lsn;
    }
    ASSERT_EQ(table.Floor(queue()),
              unfinished_.empty() ? kRecords + 1 : *unfinished_.begin());
    ASSERT_EQ(kRecords + 1 - table.Row(queue()).passed, unfinished_.size());
  }

  std::unique_ptr<State> state_;
  std::set<uint64_t> unfinished_;
};

TEST_F(QueueTableTest, AgreesWithASet) {
  const uint64_t seeds = test::FromEnvironment("FIRMLOG_TABLE_SEEDS", 30);
  for (uint64_t seed = 1; seed <= seeds; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Start(1 + random() % 1500);
    for (uint64_t first = 1, round = 0; round < 30; ++round) {
      const uint64_t lsn = first + random() % (kRecords + 1 - first);
      const uint64_t choice = random() % 12;
      if (choice < 8) {
        Finish(lsn, lsn + random() % 2500, choice < 6 ? 1 : 1 + random() % 3);
      } else if (choice < 11) {
        const bool redrives = !unfinished_.contains(lsn);
        ProgressBuilder progress{{.redrives = redrives ? Redrives::kDeadLetters
                                                       : Redrives::kNothing}};
        progress.Note({{.lsn = lsn}, "why"});
        Apply(progress);
        unfinished_.insert(lsn);
      } else if (first + 700 < kRecords) {
        first += 1 + random() % 700;
        ASSERT_TRUE(state_->Apply(TrimEntry{1, {first, (first - 1) * 16}}));
        unfinished_.erase(unfinished_.begin(), unfinished_.lower_bound(first));
      }
      if (random() % 3 == 0) Reload();
      ASSERT_NO_FATAL_FAILURE(ExpectAlike());
    }
  }
}

TEST_F(QueueTableTest, WhatIsFinishedBehindAStuckRecordTakesOneRow) {
  Start(1);
  for (const uint64_t span : {4, 2, 0, 5, 3, 1}) {
    Finish(std::max<uint64_t>(span * FinishedRow::kSpan, 2),
           (span + 1) * FinishedRow::kSpan);
  }
  EXPECT_EQ(queue().finished.size(), 1);
  Finish(1, 2);
  EXPECT_EQ(queue().finished.size(), 0);
  ExpectAlike();
}

TEST_F(QueueTableTest, ADeletedQueuesRowsAreSweptEvenAfterALoad) {
  Start(1);
  Finish(2, kRecords, 2);
  ASSERT_TRUE(state_->Apply(DeleteQueueEntry{1, "q"}));
  Reload();
  EXPECT_NE(state_->heap().PagesOf(kFinishedRow), 0);
  while (state_->sweep_pending()) state_->Sweep(1);
  EXPECT_EQ(state_->heap().PagesOf(kFinishedRow), 0);
}

}  // namespace

}  // namespace firmlog::engine
