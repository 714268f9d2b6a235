#include "pmem/group_barrier.h"

#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "tests/pmem/test_log.h"

namespace firmlog::pmem {
namespace {

class GroupBarrierTest : public UnitTestCase {
 protected:
  GroupBarrierTest() {
    log_.medium->SetHook([this](Operation operation, const std::string&) {
      barriers_ += operation == Operation::kBarrier;
      return Verdict::kProceed;
    });
  }

  Task Append(int times) {
    for (int i = 0; i < times; ++i) {
      const uint64_t sequence = log_.Append("record");
      co_await barrier_.Committed(sequence);
      answered_.push_back(sequence);
    }
  }

  size_t Commit() {
    Must(log_.Commit());
    return barrier_.Commit(log_.writer.durable_sequence());
  }

  TestLog log_{GetParam()};
  GroupBarrier barrier_;
  int barriers_ = 0;
  std::vector<uint64_t> answered_;
};
INSTANTIATE_TEST_SUITE_P(, GroupBarrierTest, BothUnits(), UnitName);

TEST_P(GroupBarrierTest, ALoneAppendTakesOneBarrier) {
  Append(1);
  EXPECT_EQ(barriers_, 0);
  EXPECT_TRUE(answered_.empty());
  EXPECT_EQ(Commit(), 1U);
  EXPECT_EQ(barriers_, 1);
  EXPECT_EQ(answered_.size(), 1U);
  log_.LosePower();
  EXPECT_EQ(log_.ReadAll().size(), 1U);
}

TEST_P(GroupBarrierTest, EachGroupTakesOneBarrierAndAnswersInOrder) {
  for (int i = 0; i < 32; ++i) Append(3);
  for (int group = 1; group <= 3; ++group) {
    EXPECT_EQ(Commit(), 32U);
    EXPECT_EQ(barriers_, group);
  }
  std::vector<uint64_t> expected(96);
  std::iota(expected.begin(), expected.end(), 1);
  EXPECT_EQ(answered_, expected);
  log_.LosePower();
  EXPECT_EQ(log_.ReadAll().size(), 96U);
}

TEST_P(GroupBarrierTest, AnswersNothingBeyondWhatIsCommitted) {
  for (int i = 0; i < 5; ++i) Append(1);
  EXPECT_EQ(barrier_.Commit(0), 0U);
  EXPECT_EQ(barrier_.Commit(2), 2U);
  EXPECT_EQ(barrier_.waiting(), 3U);
  EXPECT_EQ(barrier_.Commit(5), 3U);
  EXPECT_EQ(barrier_.Commit(9), 0U);
}

TEST_P(GroupBarrierTest, LeavesNewWaitersForTheNextCommit) {
  Append(2);
  EXPECT_EQ(barrier_.Commit(UINT64_MAX), 1U);
  EXPECT_EQ(barrier_.Commit(UINT64_MAX), 1U);
}

Task PassOrWait(WaitQueue* queue, bool may_pass, int id,
                std::vector<int>* passed) {
  co_await queue->WaitUnless(may_pass);
  passed->push_back(id);
}

TEST(WaitQueue, NobodyOvertakes) {
  WaitQueue queue;
  std::vector<int> passed;
  PassOrWait(&queue, true, 1, &passed);
  PassOrWait(&queue, false, 2, &passed);
  PassOrWait(&queue, true, 3, &passed);
  EXPECT_EQ(passed, std::vector{1});
  while (!queue.empty()) queue.ResumeFront();
  EXPECT_EQ(passed, (std::vector{1, 2, 3}));
}

Task RecordFrame(WaitQueue* queue, std::set<const void*>* frames) {
  const int local = 0;
  frames->insert(&local);
  co_await queue->Wait(0);
}

TEST(Task, ReusesFrames) {
  WaitQueue queue;
  std::set<const void*> frames;
  for (int round = 0; round < 10; ++round) {
    for (int i = 0; i < 4; ++i) RecordFrame(&queue, &frames);
    while (!queue.empty()) queue.ResumeFront();
  }
  EXPECT_EQ(frames.size(), 4U);
}

}  // namespace
}  // namespace firmlog::pmem
