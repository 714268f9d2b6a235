// What an append costs in barriers, and what happens when one fails.

#include <deque>

#include "tests/engine/simulated_store.h"

namespace firmlog::test {
namespace {

class CommitTest : public StoreTest {
 protected:
  // At the medium, in every file.
  void CountBarriers() {
    medium_.SetHook([this](Op operation, const std::string&) {
      barriers_ += operation == Op::kBarrier || operation == Op::kDirectorySync;
      return Verdict::kProceed;
    });
  }
  void Submit(int count, size_t body_bytes = 10) {
    for (; count > 0; --count) {
      const AppendOp op{{{"", std::string(body_bytes, 'x')}}};
      appends_.emplace_back("log", op).SubmitTo(*engine_);
    }
  }
  void AwaitAnswers() {
    for (int i = 0; i < 1000 && !appends_.back().done(); ++i) core_->Pump();
    ASSERT_TRUE(appends_.back().done());
  }
  void TearDown() override { Stop(); }

  int barriers_ = 0;
  std::deque<OwnedAppend> appends_;
};

TEST_P(CommitTest, ALoneAppendTakesOneBarrier) {
  CountBarriers();
  Submit(1);
  core_->sequencer().Step();
  ASSERT_TRUE(appends_[0].done());
  EXPECT_OK(appends_[0].status);
  EXPECT_EQ(barriers_, 1);
}

TEST_P(CommitTest, AWaveSharesOneBarrier) {
  const uint64_t reported = engine_->GetInfo().barriers;
  CountBarriers();
  Submit(32);
  core_->sequencer().Step();
  for (uint64_t i = 0; i < 32; ++i) {
    ASSERT_TRUE(appends_[i].done());
    EXPECT_EQ(appends_[i].result.first_lsn, i + 1);
  }
  EXPECT_EQ(barriers_, 1);
  EXPECT_EQ(engine_->GetInfo().barriers, reported + 1);
}

TEST_P(CommitTest, CommandsShareABarrierAndItsFate) {
  std::deque<std::string> names;
  const auto move_cursors = [&](const auto& check) {
    std::vector<engine::PendingOr<CursorInfo>> moves;
    size_t done = 0;
    for (int i = 0; i < 32; ++i) {
      names.push_back(std::to_string(names.size()));
      moves.push_back(engine_->SetCursor("log", names.back(), {}));
      moves.back().Start([&done] { ++done; });
    }
    EXPECT_EQ(done, 0);
    core_->sequencer().Step();
    ASSERT_EQ(done, moves.size());
    for (auto& move : moves) check(move.Take().status());
  };
  CountBarriers();
  move_cursors([](const absl::Status& status) { EXPECT_OK(status); });
  EXPECT_EQ(barriers_, 1);

  medium_.SetHook([](Op operation, const std::string&) {
    return operation == Op::kBarrier ? Verdict::kFail : Verdict::kProceed;
  });
  move_cursors([](const absl::Status& status) {
    EXPECT_TRUE(FailsWith(status, Reason::kUnavailable));
    EXPECT_EQ(DetailOf(status).outcome, Outcome::kUnknown);
  });
}

TEST_P(CommitTest, ADuplicateTakesNoBarrier) {
  const AppendOp op{{{"", "once"}}, "p", 1};
  core_->SetPump([this] { core_->sequencer().Step(); });
  Append(op);
  CountBarriers();
  EXPECT_TRUE(Append(op).starts_with("duplicate 1 1"));
  EXPECT_EQ(barriers_, 0);
}

TEST_P(CommitTest, AFailedBarrierIsNeverRetried) {
  medium_.SetHook([this](Op operation, const std::string&) {
    return operation == Op::kBarrier && ++barriers_ == 1 ? Verdict::kFail
                                                         : Verdict::kProceed;
  });
  Submit(1);
  AwaitAnswers();
  Submit(1);
  AwaitAnswers();
  EXPECT_EQ(DetailOf(appends_[0].status).outcome, Outcome::kUnknown);
  EXPECT_TRUE(FailsWith(appends_[1].status, Reason::kUnavailable, "I/O error"));
  EXPECT_FALSE(engine_->Close().ok());
  EXPECT_EQ(barriers_, 1);
}

TEST_P(CommitTest, AFailureWithAFullWaveOpenLeavesNobodyWaiting) {
  struct FailingSource final : engine::Source {
    bool Poll(engine::Intake& intake) override {
      if (!intake.accepting())
        signals->health.Fail(absl::InternalError("broken"));
      return false;
    }
    bool Flush() override { return false; }
    bool Park() override { return false; }
    void Unpark(bool) override {}
    int wake_fd() const override { return -1; }
    engine::Signals* signals = nullptr;
  } source;
  source.signals = &core_->signals();
  engine_->SetSource(&source);
  Submit(200);  // Of 128 bytes each, so that the window fills exactly.
  AwaitAnswers();
  EXPECT_TRUE(FailsWith(appends_.back().status, Reason::kUnavailable));
  Stop();
}

TEST_P(CommitTest, NothingInASessionCommitsAfterAFailedBatch) {
  engine::Session session;
  for (const uint64_t expected : {1, 7, 0, 0, 0}) {
    OwnedAppend& append = appends_.emplace_back(
        "log", AppendOp{.records = {{"", "x"}}, .expected_next_lsn = expected});
    append.session = &session;
    append.resume = appends_.size() == 4;
    append.SubmitTo(*engine_);
  }
  AwaitAnswers();
  EXPECT_TRUE(FailsWith(appends_[1].status, Reason::kConflict));
  EXPECT_TRUE(FailsWith(appends_[2].status, Reason::kAborted));
  EXPECT_EQ(appends_[3].result.first_lsn, 2);
  EXPECT_EQ(appends_[4].result.first_lsn, 3);
}

// New entries come to end just where an intact part of a torn wave begins.
TEST_P(CommitTest, OnlyZeroingInRecoveryKeepsATornWaveFromComingBack) {
  uint64_t expected = 1;
  for (const bool zeroing : {true, false}) {
    Checkpoint();
    const uint64_t tail = core_->journal().end().position;
    ASSERT_LT(tail + 2 * pmem::kBlockBytes, tuning_.geometry->file_bytes);
    const std::string path = core_->store().JournalPath(0);
    Submit(64);  // Of 128 bytes each.
    core_->sequencer().Step();
    LosePower();
    medium_.SetContents(
        path, medium_.Contents(path).replace(tail, pmem::kBlockBytes,
                                             pmem::kBlockBytes, '\0'));
    medium_.SetHook([zeroing](Op operation, const std::string&) {
      return operation == Op::kZero && !zeroing ? Verdict::kIgnore
                                                : Verdict::kProceed;
    });
    ASSERT_OK(Open());
    ASSERT_EQ(Describe().next_lsn, expected);
    Submit(32);
    core_->sequencer().Step();
    LosePower();
    ASSERT_OK(Open());
    expected += zeroing ? 32 : 64;
    EXPECT_EQ(Describe().next_lsn, expected);
  }
}

TEST_P(CommitTest, ClosingAnswersWhatWasSubmitted) {
  Submit(300, 500);
  ASSERT_OK(engine_->Close());
  EXPECT_EQ(appends_.back().result.first_lsn, 300);
  Submit(1);
  EXPECT_TRUE(FailsWith(appends_.back().status, Reason::kUnavailable));
}

TEST_P(CommitTest, AppendsThatWaitForTheirLogsRowsKeepTheirPlaces) {
  Stop();
  tuning_.interleave_from_logs = 2;
  ASSERT_OK(Open());
  const uint64_t kept = Describe().id;
  const uint64_t doomed = Must(engine_->CreateLog("doomed", {}).Wait()).id;
  std::deque<OwnedAppend> appends;
  const auto submit = [&](uint64_t first, uint64_t last) {
    for (uint64_t sequence = first; sequence <= last; ++sequence) {
      for (const LogRef log : {LogRef("log", kept), LogRef("doomed", doomed)}) {
        OwnedAppend& append = appends.emplace_back(
            std::string(log.name), AppendOp{{{"", "x"}}, "p", sequence});
        append.log.id = log.id;
        append.SubmitTo(*engine_);
      }
    }
  };
  submit(1, 10);
  auto deleted = engine_->DeleteLog("doomed", 0);
  deleted.Start([] {});
  submit(11, 20);
  while (!appends.back().done()) core_->Pump();
  ASSERT_OK(deleted.Take());
  for (size_t i = 0; i < appends.size(); ++i) {
    if (i % 2 == 1 && i > 20) {
      EXPECT_TRUE(FailsWith(appends[i].status, Reason::kLogNotFound)) << i;
    } else {
      EXPECT_EQ(appends[i].result.first_lsn, i / 2 + 1) << i;
    }
  }
}

FIRMLOG_ON_BOTH_MEDIA(CommitTest);

}  // namespace
}  // namespace firmlog::test
