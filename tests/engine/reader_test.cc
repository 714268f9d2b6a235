// Where a read ends, and when one that follows stops waiting.

#include <memory>
#include <vector>

#include "tests/engine/simulated_store.h"

namespace firmlog::test {
namespace {

using Lsns = std::vector<uint64_t>;

class ReaderTest : public StoreTest {
 protected:
  absl::StatusOr<engine::ReadProgress> ReadSome(engine::Reader& reader) {
    return reader.Read(1 << 20,
                       [this](const auto& read) { lsns_.push_back(read.lsn); });
  }
  bool Watch(engine::Reader& reader) {
    woken_ = false;
    return reader.Watch([this] { woken_ = true; });
  }

  Lsns lsns_;
  bool woken_ = false;
};

TEST_P(ReaderTest, AFollowingReadGetsNothingFromBeforeAFutureStart) {
  const auto reader =
      Must(engine_
               ->NewReader("log", {.since_unix_nanos = now_ + kNanosInSecond,
                                   .follow = true})
               .Wait());
  Fill(1, 2);
  now_ += kNanosInSecond;
  Fill(3, 3);
  ASSERT_OK(ReadSome(*reader));
  EXPECT_EQ(lsns_, Lsns{3});
}

TEST_P(ReaderTest, AFollowingReadEndsAtItsTimeWithWhatWasStillOnItsWay) {
  Stop();
  tuning_.handoff_bytes = 0;
  ASSERT_OK(Open());
  const auto reader =
      Must(engine_
               ->NewReader("log", {.until_unix_nanos = now_ + kNanosInSecond,
                                   .follow = true})
               .Wait());
  ASSERT_FALSE(Must(ReadSome(*reader)).finished);
  ASSERT_TRUE(Watch(*reader));
  core_->janitor().Step();
  EXPECT_FALSE(woken_);

  // On `block`, this is left with the syncer.
  OwnedAppend late("log", {{{"", "late"}}});
  late.SubmitTo(*engine_);
  core_->sequencer().Step();
  now_ += kNanosInSecond;
  core_->janitor().Step();
  EXPECT_TRUE(woken_);
  EXPECT_TRUE(Must(ReadSome(*reader)).overdue);
  EXPECT_FALSE(Watch(*reader));
  EXPECT_TRUE(Must(ReadSome(*reader)).finished);
  EXPECT_EQ(lsns_, Lsns{1});
}

TEST_P(ReaderTest, ADismissedFollowingReadFirstGetsWhatThereIs) {
  Fill(1, 1);
  const auto reader = Must(engine_->NewReader("log", {.follow = true}).Wait());
  core_->signals().readers.Dismiss(Refusal(Reason::kNotLeader, "removed"),
                                   true);
  ASSERT_OK(ReadSome(*reader));
  EXPECT_EQ(lsns_, Lsns{1});
  ASSERT_TRUE(Watch(*reader));
  core_->janitor().Step();
  EXPECT_TRUE(woken_);
  EXPECT_TRUE(FailsWith(ReadSome(*reader), Reason::kNotLeader, "removed"));
}

TEST_P(ReaderTest, ADismissedFollowingReadCannotTellWhereItsTimeEnds) {
  const auto reader =
      Must(engine_->NewReader("log", {.until_unix_nanos = now_, .follow = true})
               .Wait());
  core_->signals().readers.Dismiss(Refusal(Reason::kNotLeader, "removed"),
                                   true);
  ASSERT_FALSE(Must(ReadSome(*reader)).finished);
  EXPECT_TRUE(FailsWith(ReadSome(*reader), Reason::kNotLeader));
}

TEST_P(ReaderTest, ARecordThatIsNotTakenIsOfferedAgain) {
  ASSERT_OK(engine_->CreateLog("k", {.index_keys = true}).Wait());
  for (int i = 0; i < 9; ++i) Append({{{"a", ""}, {"b", ""}}}, "k");
  for (const std::string key : {"", "b"}) {
    const auto reader =
        Must(engine_->NewReader("k", {.key = key, .end_lsn = 9}).Wait());
    int offers = 0;
    lsns_.clear();
    const auto take = [&](const engine::StoredRecord& record) {
      if (++offers % 3 == 0) return false;
      lsns_.push_back(record.lsn);
      return true;
    };
    while (!Must(reader->Offer(1 << 20, take)).finished) {
      ASSERT_LT(offers, 100);
    }
    EXPECT_EQ(lsns_, key.empty() ? (Lsns{1, 2, 3, 4, 5, 6, 7, 8})
                                 : (Lsns{2, 4, 6, 8}));
  }
}

FIRMLOG_ON_BOTH_MEDIA(ReaderTest);

}  // namespace
}  // namespace firmlog::test
