// What tests/conformance/test_queues.py cannot show of Client::Work().

#include <gmock/gmock.h>

#include <atomic>
#include <csignal>
#include <future>
#include <latch>
#include <stdexcept>

#include "tests/client/client_fixture.h"

namespace firmlog::test {
namespace {

using std::chrono::milliseconds;

constexpr uint64_t kHourMillis = 3'600'000;

Settlement CopyToOut(const Delivery& delivery) {
  return Settlement::Done({{"out", delivery.record}});
}

TEST_P(ClientTest, WorkersShareAQueueAndOutputEachRecordOnce) {
  ASSERT_OK(client_->CreateLog("out"));
  ASSERT_OK(client_->CreateQueue("log", "q", {.backoff_millis = 1}));
  AppendNumbers("log", 1, 2000);
  const WorkHandler shaky = [](const Delivery& delivery) {
    if (delivery.record.lsn % 10 == 0 && delivery.attempt == 1) {
      return Settlement::Retry("not yet");
    }
    return CopyToOut(delivery);
  };
  InParallel(3, [&](int /*worker*/) {
    EXPECT_OK(
        client_->Work("log", "q", shaky,
                      {.concurrency = 4, .prefetch = 8, .until_empty = true}));
  });
  Strings bodies = Bodies("out");
  std::ranges::sort(bodies, {}, [](auto& body) { return std::stoi(body); });
  EXPECT_EQ(bodies, Numbers(1, 2000));
  EXPECT_EQ(Must(client_->DescribeQueue("log", "q")).retries, 200);
}

TEST_P(ClientTest, WhateverGoesWrongInAHandlerIsARetryThatSaysWhy) {
  ASSERT_OK(client_->CreateQueue(
      "log", "q",
      {.backoff_millis = kHourMillis, .max_backoff_millis = kHourMillis}));
  AppendNumbers("log", 1, 5);
  const WorkHandler handler =
      [](const Delivery& delivery) -> absl::StatusOr<Settlement> {
    switch (delivery.record.lsn) {
      case 1:
        throw std::runtime_error("thrown");
      case 2:
        throw 2;
      case 3:
        return absl::InternalError(std::string(5 << 20, '\xff'));
      case 4:
        return Settlement::Done({{"\xff", {}}});
      default:
        return Settlement::Retry("", std::chrono::days(2));
    }
  };
  const std::jthread worker([&](const std::stop_token& stop) {
    EXPECT_OK(client_->Work("log", "q", handler, {.stop = stop}));
  });
  ASSERT_TRUE(Eventually(
      [&] { return Must(client_->DescribeQueue("log", "q")).retrying == 5; }));
  const PendingPage page = Must(client_->ListPending("log", "q"));
  ASSERT_EQ(page.records.size(), 5);
  EXPECT_EQ(page.records[0].error, "thrown");
  EXPECT_THAT(page.records[1].error, testing::HasSubstr("exception"));
  EXPECT_EQ(page.records[2].error, std::string(256, '\xff'));
  EXPECT_THAT(page.records[3].error, testing::HasSubstr("bad log name"));
  EXPECT_NE(page.records[4].error, "");
}

TEST_P(ClientTest, AHandlerMayStopItsOwnLoop) {
  ASSERT_OK(client_->CreateLog("out"));
  ASSERT_OK(client_->CreateQueue("log", "q"));
  AppendNumbers("log", 1, 9);
  std::stop_source stop;
  const WorkHandler handler = [&](const Delivery& delivery) {
    if (delivery.record.lsn == 2) stop.request_stop();
    EXPECT_FALSE(delivery.lost.stop_requested());
    return CopyToOut(delivery);
  };
  const WorkOptions options{.prefetch = 4, .stop = stop.get_token()};
  EXPECT_OK(client_->Work("log", "q", handler, options));
  // One that is stopped already takes nothing.
  EXPECT_OK(client_->Work("log", "q", handler, options));
  EXPECT_EQ(Bodies("out"), Numbers(1, 2));
  const QueueInfo queue = Must(client_->DescribeQueue("log", "q"));
  EXPECT_EQ(queue.backlog, 7);
  EXPECT_EQ(queue.leased + queue.retries, 0);
}

TEST_P(ClientTest, ALostLeasesCallbackMayStopTheLoop) {
  ASSERT_OK(client_->CreateQueue(
      "log", "q", {.lease_millis = 300, .max_lease_millis = 300}));
  AppendNumbers("log", 1, 1);
  std::stop_source stop;
  const WorkHandler handler = [&](const Delivery& delivery) {
    const std::stop_callback on_loss(delivery.lost,
                                     [&] { stop.request_stop(); });
    EXPECT_TRUE(Eventually([&] { return stop.stop_requested(); }));
    return Settlement::Done();
  };
  EXPECT_OK(client_->Work("log", "q", handler, {.stop = stop.get_token()}));
  EXPECT_EQ(Must(client_->DescribeQueue("log", "q")).done, 0);
}

TEST_P(ClientTest, AStopGivesUpOnAFrozenDaemonAndSaysThatItIsUncertain) {
  ASSERT_OK(client_->CreateQueue("log", "q"));
  AppendNumbers("log", 1, 1);
  std::stop_source stop;
  const WorkHandler handler = [&](const Delivery& /*delivery*/) {
    Freeze(daemon_);
    stop.request_stop();
    return Settlement::Done();
  };
  EXPECT_TRUE(
      Uncertain(Connect({.timeout = milliseconds(1500)})
                    ->Work("log", "q", handler, {.stop = stop.get_token()}),
                Reason::kDeadlineExceeded));
  daemon_.process().Signal(SIGCONT);
}

TEST_P(ClientTest, ClosingTheClientCancelsAHandlerAndWaitsForIt) {
  ASSERT_OK(client_->CreateQueue("log", "q"));
  AppendNumbers("log", 1, 1);
  std::latch started(1);
  std::atomic<bool> returned = false;
  const WorkHandler handler = [&](const Delivery& delivery) {
    started.count_down();
    returned = Eventually([&] { return delivery.lost.stop_requested(); });
    return Settlement::Done();
  };
  auto end = std::async(std::launch::async,
                        [&] { return client_->Work("log", "q", handler); });
  started.wait();
  EXPECT_OK(client_->Close());
  EXPECT_TRUE(FailsWith(end.get(), Reason::kCancelled));
  EXPECT_TRUE(returned);
  EXPECT_EQ(Must(Connect()->DescribeQueue("log", "q")).done, 0);
}

TEST_P(ClientTest, NamesOfQueuesAreCheckedAndAWorkersIsMadePrintable) {
  EXPECT_TRUE(
      Rejected(client_->CreateQueue("log", "\xff"), Reason::kInvalidArgument));
  EXPECT_TRUE(
      Rejected(client_->CreateQueue("log", "q", {.dead_letter_log = "\xff"}),
               Reason::kInvalidArgument));
  EXPECT_TRUE(Rejected(client_->ListQueues("\xff"), Reason::kInvalidArgument));
  EXPECT_TRUE(Rejected(client_->Work("log", "q", CopyToOut, {.concurrency = 0}),
                       Reason::kInvalidArgument));
  ASSERT_OK(client_->CreateQueue("log", "q"));
  AppendNumbers("log", 1, 1);
  std::string name;
  const WorkHandler handler = [&](const Delivery& /*delivery*/) {
    name = Must(client_->ListPending("log", "q")).records.at(0).worker;
    return Settlement::Done();
  };
  EXPECT_OK(client_->Work("log", "q", handler,
                          {.until_empty = true, .name = "a\xff\x1b"}));
  EXPECT_EQ(name, "a??");
}

}  // namespace
}  // namespace firmlog::test
