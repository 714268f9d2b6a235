// Sleeping and waking. RingClient throws if a wake-up is lost.

#include <deque>
#include <random>
#include <thread>

#include "tests/ring/ring_clients.h"
#include "tests/ring/ring_host.h"
#include "tests/support/eventually.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {
namespace {

using std::chrono::microseconds;

// The client is alone, since another's work would hide a lost wake-up.
TEST(RingWakeTest, ABatchAtAnyMomentOfFallingAsleepIsAnswered) {
  for (const microseconds spin : {microseconds(0), microseconds(5)}) {
    RingHost host({.spin = spin});
    RingClient client(host.socket_path());
    std::mt19937 random(6);
    for (uint64_t lsn = 1; lsn <= 10'000; ++lsn) {
      const ring::Time until =
          ring::Clock::now() + std::chrono::nanoseconds(random() % 10'000);
      while (ring::Clock::now() < until) {
      }
      ASSERT_EQ(Must(client.Append("log", "x")).first_lsn, lsn);
    }
  }
}

TEST(RingWakeTest, MoreClientsThanCoresAllKeepTheirOrder) {
  constexpr size_t kClients = 24;
  constexpr size_t kRecords = 200;
  for (const pmem::MediumKind medium :
       {pmem::MediumKind::kEmulated, pmem::MediumKind::kBlock}) {
    RingHost host({.medium = medium});
    std::vector<std::string> expected(kClients * kRecords);
    const auto write = [&](size_t id) {
      RingClient client(host.socket_path());
      uint64_t last_lsn = 0;
      for (size_t i = 0; i < kRecords; ++i) {
        const std::string body = std::to_string(id * kRecords + i);
        const uint64_t lsn = Must(client.Append("log", body)).first_lsn;
        EXPECT_LT(std::exchange(last_lsn, lsn), lsn);
        expected.at(lsn - 1) = body;
      }
    };
    std::vector<std::jthread> clients(kClients);
    for (size_t id = 0; id < kClients; ++id) {
      clients[id] = std::jthread(write, id);
    }
    clients.clear();
    EXPECT_EQ(host.BodiesOf("log"), expected);
  }
}

// A sequencer that stays awake stops polling most quiet rings.
TEST(RingWakeTest, ARingThatWasLeftToRestIsHeardAgain) {
  RingHost host({.spin = std::chrono::hours(1)});
  std::deque<RawRing> rings;
  for (int i = 0; i < 40; ++i) rings.emplace_back(host.socket_path());
  for (uint64_t number = 1; number <= 20; ++number) {
    for (RawRing& raw : rings) {
      raw.Prepare(number, "log", "x");
      raw.Publish(number);
    }
    for (const RawRing& raw : rings) ASSERT_OK(raw.Await(number));
    ASSERT_TRUE(Eventually([&] {
      return std::ranges::count_if(rings, &RawRing::daemon_sleeping) >= 32;
    }));
  }
}

TEST(RingWakeTest, AnIdleSequencerSleepsOnEveryRing) {
  RingHost host;
  std::deque<RawRing> rings;
  for (int i = 0; i < 100; ++i) {
    RawRing& raw = rings.emplace_back(host.socket_path());
    raw.Prepare(1, "log", "x");
    raw.Publish(1);
  }
  for (const RawRing& raw : rings) ASSERT_OK(raw.Await(1));
  EXPECT_TRUE(Eventually(
      [&] { return std::ranges::all_of(rings, &RawRing::daemon_sleeping); }));
}

}  // namespace
}  // namespace firmlog::test
