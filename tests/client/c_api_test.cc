// libfirmlog.so.

#include <array>
#include <csignal>
#include <cstring>
#include <future>

#include "firmlog.h"
#include "firmlog/limits.h"
#include "tests/client/client_fixture.h"

namespace firmlog::test {
namespace {

constexpr int64_t kNoLimit = -1;
constexpr int64_t kBriefNanos = 20'000'000;

class CApiTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(client_->CreateLog("log", {.index_keys = true}));
    ASSERT_EQ(firmlog_attach(daemon_.socket_path().c_str(),
                             FIRMLOG_DEFAULT_SPIN, kNoLimit, &ring_, &result_),
              FIRMLOG_OK)
        << result_.message;
  }
  void TearDown() override { firmlog_detach(ring_); }

  int Append(const char* log, std::string_view body,
             int64_t timeout = kNoLimit) {
    return firmlog_append(ring_, log, body.data(), body.size(), timeout,
                          &result_);
  }

  int Submit(std::string_view packed, firmlog_batch batch = {}) {
    batch.log = "log";
    batch.log_size = 3;
    batch.records = packed.data();
    batch.records_size = packed.size();
    return firmlog_submit(ring_, &batch);
  }

  int Reap(int64_t timeout = kNoLimit) {
    return firmlog_reap(ring_, &result_, 1, timeout);
  }

  // "stored LSN", "duplicate LSN", or the reason with "?" if it may be stored.
  std::string Answer() const {
    if ((result_.flags & FIRMLOG_RESULT_FAILED) != 0) {
      return std::string(firmlog_reason_name(result_.reason)) +
             (result_.outcome == FIRMLOG_OUTCOME_NOT_WRITTEN ? "" : "?");
    }
    const bool duplicate = (result_.flags & FIRMLOG_RESULT_DUPLICATE) != 0;
    return (duplicate ? "duplicate " : "stored ") +
           std::to_string(result_.last_lsn);
  }

  Strings Stored() { return BodiesOf(Take(*client_->Read("log"))); }

  TestDaemon daemon_;
  std::unique_ptr<Client> client_ = Must(Client::Connect(daemon_.address()));
  firmlog_ring* ring_ = nullptr;
  firmlog_result result_{};
};

TEST_F(CApiTest, AppendStoresARecordOrSaysWhyNot) {
  const std::string largest(kMaxRecordBytes, 'x');
  EXPECT_EQ(Append("typo", "a"), FIRMLOG_FAILED);
  EXPECT_EQ(Answer(), "log_not_found");
  EXPECT_NE(std::string(result_.message).find("typo"), std::string::npos);
  EXPECT_EQ(Append(nullptr, "a"), FIRMLOG_FAILED);
  EXPECT_EQ(Answer(), "invalid_argument");
  EXPECT_EQ(Append("log", largest + "x"), FIRMLOG_FAILED);
  EXPECT_EQ(Answer(), "too_large");
  EXPECT_EQ(Append("log", {}), FIRMLOG_OK);
  EXPECT_EQ(Append("log", largest), FIRMLOG_OK);
  EXPECT_EQ(Answer(), "stored 2");
  EXPECT_TRUE(Stored() == (Strings{"", largest}));
}

// A program built for a later version finds its fields absent.
TEST_F(CApiTest, TheReservedWordsOfAResultAreZero) {
  for (const char* const name : {"log", "typo"}) {
    std::memset(&result_, 0xff, sizeof(result_));
    Append(name, "a");
    for (const uint64_t word : result_.reserved) EXPECT_EQ(word, 0U) << name;
  }
}

TEST_F(CApiTest, AnAnswerThatComesLateIsNotTakenForTheNext) {
  Freeze(daemon_);
  Append("log", "1", kBriefNanos);
  EXPECT_EQ(Answer(), "deadline_exceeded?");
  Append("log", "unsent", kBriefNanos);
  EXPECT_EQ(Answer(), "deadline_exceeded");
  daemon_.process().Signal(SIGCONT);
  Append("log", "2");
  EXPECT_EQ(Answer(), "stored 2");
  EXPECT_EQ(Stored(), Numbers(1, 2));
}

TEST_F(CApiTest, EveryFieldOfABatchReachesTheDaemon) {
  RecordBatch keyed;
  ASSERT_OK(keyed.Add("body", "key"));
  constexpr uint64_t kResume = FIRMLOG_BATCH_RESUME;
  const std::vector<std::pair<firmlog_batch, std::string>> steps = {
      {{.producer = "pq", .producer_size = 1, .sequence = 1}, "stored 1"},
      {{.producer = "pr", .producer_size = 1, .sequence = 1}, "duplicate 1"},
      {{.expected_next_lsn = 1}, "conflict"},
      {{}, "aborted"},
      {{.log_id = 999, .flags = kResume}, "log_replaced"},
      {{.fence_token = 999, .flags = kResume}, "fenced"},
      {{.flags = kResume | FIRMLOG_BATCH_EXPECTS_KEY_LSN}, "conflict"},
      {{.expected_key_lsn = 1,
        .flags = kResume | FIRMLOG_BATCH_EXPECTS_KEY_LSN},
       "stored 2"}};
  for (const auto& step : steps) {
    ASSERT_EQ(Submit(keyed.packed(), step.first), FIRMLOG_OK);
  }
  for (const auto& step : steps) {
    ASSERT_EQ(Reap(), 1);
    EXPECT_EQ(Answer(), step.second);
  }
  EXPECT_EQ(Submit(std::string(kMaxPackedBatchBytes + 1, 0)), FIRMLOG_INVALID);
  ASSERT_EQ(Submit("not packed"), FIRMLOG_OK);
  ASSERT_EQ(Reap(), 1);
  EXPECT_EQ(Answer(), "invalid_argument");
}

TEST_F(CApiTest, ABatchWithAnUnknownFlagIsNotSent) {
  const RecordBatch refused = BatchOf({"refused"});
  for (int bit = 5; bit < 64; ++bit) {
    const uint64_t flags =
        (uint64_t{1} << bit) | uint64_t{FIRMLOG_BATCH_RESUME};
    EXPECT_EQ(Submit(refused.packed(), {.flags = flags}), FIRMLOG_INVALID)
        << bit;
  }
  ASSERT_EQ(Submit(BatchOf({"1"}).packed()), FIRMLOG_OK);
  ASSERT_EQ(Reap(), 1);
  EXPECT_EQ(Answer(), "stored 1");
  EXPECT_EQ(Stored(), Numbers(1, 1));
}

// Small batches run out of slots, and large ones out of arena.
TEST_F(CApiTest, AFullRingPushesBackAndLosesNothing) {
  Strings expected;
  for (const size_t padding : {0, 50'000}) {
    int unanswered = 0;
    int refusals = 0;
    while (refusals < 5 || unanswered > 0) {
      const std::string body =
          std::to_string(expected.size()) + std::string(padding, 'x');
      if (refusals < 5) {
        const int code = Submit(BatchOf({body}).packed());
        if (code == FIRMLOG_OK) {
          expected.push_back(body);
          ++unanswered;
          continue;
        }
        ASSERT_EQ(code, FIRMLOG_FULL);
        ++refusals;
      }
      std::array<firmlog_result, 40> results;
      const int count =
          firmlog_reap(ring_, results.data(), results.size(), kNoLimit);
      ASSERT_GT(count, 0);
      unanswered -= count;
      EXPECT_EQ(results[count - 1].last_lsn, expected.size() - unanswered);
    }
  }
  EXPECT_TRUE(Stored() == expected);
}

TEST_F(CApiTest, AWaitEndsOnATimeoutAnInterruptOrTheDaemonsDeath) {
  EXPECT_EQ(Reap(0), 0);
  EXPECT_EQ(Reap(kBriefNanos), 0);
  auto waiting = std::async(std::launch::async, [&] { return Reap(); });
  firmlog_interrupt(ring_);
  EXPECT_EQ(waiting.get(), FIRMLOG_INTERRUPTED);

  // An answer given before the end is still handed over.
  ASSERT_EQ(Submit(BatchOf({"1"}).packed()), FIRMLOG_OK);
  Take(*client_->Read("log", {.limit = 1, .follow = true}));
  EXPECT_EQ(daemon_.Stop(), 0);
  EXPECT_EQ(Reap(), 1);
  EXPECT_EQ(Reap(), FIRMLOG_CLOSED);
  // The ring is known to be closed, so this cannot have been stored.
  Append("log", "2");
  EXPECT_EQ(Answer(), "unavailable");

  firmlog_ring* absent = ring_;
  EXPECT_EQ(firmlog_attach(daemon_.socket_path().c_str(), 0, kNoLimit, &absent,
                           &result_),
            FIRMLOG_FAILED);
  EXPECT_EQ(absent, nullptr);
  EXPECT_EQ(Answer(), "unavailable");
}

}  // namespace
}  // namespace firmlog::test
