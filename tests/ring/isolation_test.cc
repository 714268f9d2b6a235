// A broken client harms only itself.

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <functional>
#include <random>
#include <thread>

#include "tests/ring/ring_clients.h"
#include "tests/ring/ring_host.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {
namespace {

class RingIsolationTest : public testing::Test {
 protected:
  RingIsolationTest() { Must(host_.engine().CreateLog("other", {}).Wait()); }

  // One more record from a well-behaved client.
  void AppendHonestly() {
    const std::string& body =
        honest_bodies_.emplace_back(std::to_string(honest_bodies_.size()) +
                                    std::string(random_() % 400, '.'));
    EXPECT_EQ(Must(honest_.Append("log", body)).first_lsn,
              honest_bodies_.size());
  }

  void TearDown() override {
    AppendHonestly();
    EXPECT_TRUE(host_.BodiesOf("log") == honest_bodies_);
  }

  RingHost host_;

 private:
  RingClient honest_{host_.socket_path()};
  std::vector<std::string> honest_bodies_;
  std::mt19937 random_{5};
};

TEST_F(RingIsolationTest, AMalformedSubmissionIsRefusedInItsTurn) {
  using Slot = ring::Submission;
  constexpr uint32_t kEnd = sizeof(ring::Mapping);
  const std::vector<std::pair<Reason, std::function<void(Slot&)>>> cases = {
      {Reason::kInvalidArgument, [](Slot& s) { s.flags |= 32; }},
      {Reason::kInvalidArgument,
       [](Slot& s) { s.flags |= ring::kSubmissionCommit; }},
      {Reason::kInvalidArgument, [](Slot& s) { s.reserved = 1; }},
      {Reason::kInvalidArgument, [](Slot& s) { s.data_offset = 0; }},
      {Reason::kInvalidArgument, [](Slot& s) { s.data_offset += 256; }},
      {Reason::kInvalidArgument, [](Slot& s) { s.data_offset = kEnd - 1; }},
      {Reason::kInvalidArgument, [](Slot& s) { s.data_offset = UINT32_MAX; }},
      {Reason::kInvalidArgument, [](Slot& s) { s.records_size = 192; }},
      {Reason::kInvalidArgument, [](Slot& s) { s.records_size = 0; }},
      {Reason::kTooLarge, [](Slot& s) { s.records_size = UINT32_MAX; }}};
  RawRing raw(host_.socket_path());
  uint64_t number = 0;
  for (const auto& [reason, spoil] : cases) {
    spoil(raw.Prepare(++number, "other", "bad"));
    raw.Publish(number);
    raw.Prepare(++number, "other", "behind it").flags = 0;
    raw.Publish(number);
    EXPECT_TRUE(FailsWith(raw.Await(number - 1), reason)) << number;
    EXPECT_TRUE(FailsWith(raw.Await(number), Reason::kAborted));
    AppendHonestly();
  }
  EXPECT_EQ(host_.BodiesOf("other").size(), 0);
}

// Publishes valid batches, and changes them and the rest of the ring while the
// daemon reads. Returns how many were stored and how many refused.
std::pair<int, int> Scribble(RawRing& raw, unsigned seed) {
  std::mt19937 random(seed);
  const auto spoil = [&](char* bytes, size_t size) {
    // Mostly the first bytes, where the sizes are.
    const size_t span = random() % 2 == 0 ? std::min<size_t>(size, 16) : size;
    char& victim = bytes[random() % span];
    victim = static_cast<char>(random());
  };
  std::pair<int, int> outcomes;
  for (uint64_t number = 1; number <= 150; ++number) {
    const std::string body(random() % 2 == 0 ? 100 : 100'000, 's');
    ring::Submission& slot = raw.Prepare(number, "other", body);
    char* const data = raw.bytes() + slot.data_offset;
    if (random() % 4 == 0) spoil(data, body.size());
    raw.Publish(number);
    for (unsigned count = random() % 4; count > 0; --count) {
      spoil(data, body.size());
      if (random() % 4 == 0) spoil(reinterpret_cast<char*>(&slot) + 8, 56);
      std::this_thread::yield();
    }
    ++(raw.Await(number).ok() ? outcomes.first : outcomes.second);
  }
  // And then anything anywhere, flags and numbers included.
  for (uint64_t number = 151; number <= 2000; ++number) {
    raw.Prepare(number, "other", "x");
    for (int i = 0; i < 100; ++i) {
      spoil(raw.bytes(), offsetof(ring::Mapping, arena));
    }
    raw.Publish(number);
  }
  return outcomes;
}

TEST_F(RingIsolationTest, AScribblerNeverDisturbsAnothersRecords) {
  std::atomic<bool> done = false;
  int stored = 0;
  int refused = 0;
  std::jthread scribbler([&] {
    for (unsigned seed = 1; seed <= 6; ++seed) {
      RawRing raw(host_.socket_path());
      const auto [good, bad] = Scribble(raw, seed);
      stored += good;
      refused += bad;
    }
    done = true;
  });
  while (!done) AppendHonestly();
  scribbler.join();
  EXPECT_GT(refused, 0);
  EXPECT_GT(stored, 0);
  // Whatever it stored has a checksum that fits.
  EXPECT_GE(host_.BodiesOf("other").size(), stored);
}

TEST_F(RingIsolationTest, AClientStalledMidRecordHoldsUpNobody) {
  RawRing stalled(host_.socket_path());
  stalled.Prepare(1, "other", "first");
  stalled.Publish(1);
  ASSERT_OK(stalled.Await(1));
  stalled.Prepare(2, "other", "second").inline_data.fill('?');
  stalled.Prepare(3, "other", "third");
  stalled.Publish(3);
  for (int i = 0; i < 2000; ++i) AppendHonestly();
  EXPECT_FALSE(stalled.IsComplete(2));
  EXPECT_FALSE(stalled.IsComplete(3));

  stalled.Prepare(2, "other", "second");
  stalled.Publish(2);
  ASSERT_OK(stalled.Await(3));
  EXPECT_EQ(host_.BodiesOf("other"),
            (std::vector<std::string>{"first", "second", "third"}));
}

TEST_F(RingIsolationTest, TheMemoryCannotBeTakenFromUnderTheDaemon) {
  RawRing raw(host_.socket_path());
  raw.Prepare(1, "other", "x");
  raw.Publish(1);
  ASSERT_OK(raw.Await(1));
  EXPECT_NE(ftruncate(raw.memory(), 0), 0);
  EXPECT_NE(ftruncate(raw.memory(), 2 * sizeof(ring::Mapping)), 0);
  // The seals allow this, which only zeroes the ring.
  EXPECT_EQ(fallocate(raw.memory(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                      0, sizeof(ring::Mapping)),
            0);
}

TEST_F(RingIsolationTest, AClientThatNeverReadsItsSocketBlocksNobody) {
  RawRing deaf(host_.socket_path());
  for (uint64_t number = 1; number <= 2000; ++number) {
    std::atomic_ref(deaf.mapping().client_sleeping).store(1);
    deaf.Prepare(number, "other", "x");
    deaf.Publish(number);
    while (!deaf.IsComplete(number)) AppendHonestly();
  }
  EXPECT_EQ(host_.BodiesOf("other").size(), 2000);
}

}  // namespace
}  // namespace firmlog::test
