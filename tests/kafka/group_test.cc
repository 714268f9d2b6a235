// A consumer group whose members join, stall, leave and restart at random.

#include "server/kafka/groups/group.h"

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <random>
#include <string>

namespace firmlog::kafka {
namespace {

using std::chrono_literals::operator""ms;

class Members {
 public:
  explicit Members(uint64_t seed) : random_(seed) {
    for (size_t i = 0; i < members_.size(); i += 2)
      members_[i].self.instance_id = "static-" + std::to_string(i);
  }

  void Step(bool is_calm) {
    now_ += std::chrono::milliseconds(random_() % 40);
    group_.Tick(now_);
    Member& member = members_[random_() % members_.size()];
    const uint64_t fate = is_calm ? 100 : random_() % 40;
    if (fate == 0) member.stalled_until = now_ + 1ms * (random_() % 9000);
    if (fate == 1 && !member.self.id.empty()) group_.Leave(member.self, now_);
    if (fate == 1 || fate == 2)
      member = {.self = {.instance_id = member.self.instance_id},
                .life = member.life + 1};
    if (fate == 3 && member.phase == kWorks) member.phase = kJoins;
    if (now_ >= member.stalled_until) Act(member);
    CheckCommitters();
  }

  bool AllWork() const {
    return std::ranges::all_of(members_,
                               [this](const Member& member) {
                                 return member.phase == kWorks &&
                                        member.self.generation ==
                                            group_.generation();
                               }) &&
           group_.size() == members_.size() &&
           group_.state_name() == std::string("Stable");
  }
  int unanswered() const { return unanswered_; }

 private:
  enum Phase : uint8_t { kJoins, kWaits, kSyncs, kWorks };
  struct Member {
    MemberRef self;
    int life = 0;
    Phase phase = kJoins;
    std::vector<JoinGroup::Member> led;
    Instant stalled_until;
  };

  // Its answer is dropped if the member has restarted meanwhile.
  template <typename Response>
  auto ReplyTo(Member& member,
               void (Members::*take)(Member&, const Response&)) {
    member.phase = kWaits;
    ++unanswered_;
    return [this, &member, take, life = member.life](const Response& response) {
      --unanswered_;
      if (member.life != life) return;
      if (response.error == Error::kNone ||
          response.error == Error::kMemberIdRequired)
        return (this->*take)(member, response);
      Fail(member, response.error);
    };
  }

  static void Fail(Member& member, Error error) {
    EXPECT_TRUE(error == Error::kRebalanceInProgress ||
                error == Error::kUnknownMemberId ||
                error == Error::kIllegalGeneration)
        << static_cast<int>(error);
    if (error == Error::kUnknownMemberId) member.self.id.clear();
    member.phase = kJoins;
  }

  void Act(Member& member) {
    if (member.phase == kJoins) {
      group_.Join(
          {.request =
               {"g", 3000, 5000, member.self, "consumer", {{"range", {}}}},
           .joins_in_two_steps = true,
           .new_id = std::to_string(++ids_)},
          ReplyTo(member, &Members::OnJoined), now_);
    } else if (member.phase == kSyncs) {
      SyncGroup::Request request{"g", member.self};
      for (const JoinGroup::Member& each : member.led)
        request.assignments.push_back(
            {each.id,
             {ShareOf(member.self.generation,
                      each.instance_id.value_or(each.id))}});
      group_.Sync(request, ReplyTo(member, &Members::OnSynced), now_);
    } else if (member.phase == kWorks) {
      if (const Error error = group_.Heartbeat(member.self, now_);
          error != Error::kNone)
        Fail(member, error);
    }
  }

  static std::string ShareOf(int32_t generation, const std::string& whose) {
    return std::to_string(generation) + " " + whose;
  }

  void OnJoined(Member& member, const JoinGroup::Response& response) {
    member.self.id = response.member_id;
    member.self.generation = response.generation;
    member.led = response.members;
    member.phase = response.error == Error::kNone ? kSyncs : kJoins;
    EXPECT_EQ(!response.members.empty(),
              response.error == Error::kNone &&
                  response.leader == response.member_id);
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static)
  void OnSynced(Member& member, const SyncGroup::Response& response) {
    EXPECT_EQ(response.assignment.bytes,
              ShareOf(member.self.generation,
                      member.self.instance_id.value_or(member.self.id)));
    member.phase = kWorks;
  }

  // On a copy, as a commit is a sign of life.
  void CheckCommitters() {
    Group copy = group_;
    for (const Member& member : members_) {
      if (member.self.generation < 0 ||
          member.self.generation == group_.generation())
        continue;
      EXPECT_NE(copy.CheckCommit(member.self, now_), Error::kNone);
    }
  }

  std::mt19937_64 random_;
  Instant now_;
  Group group_;
  std::array<Member, 5> members_;
  int ids_ = 0;
  int unanswered_ = 0;
};

TEST(KafkaGroupTest, EachGetsItsOwnShareAndAllSettleOnceFaultsEnd) {
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    SCOPED_TRACE(seed);
    Members members(seed);
    for (int step = 0; step < 1000; ++step) members.Step(/*is_calm=*/false);
    for (int step = 0; step < 1500; ++step) members.Step(/*is_calm=*/true);
    ASSERT_TRUE(members.AllWork());
    ASSERT_EQ(members.unanswered(), 0);
  }
}

}  // namespace

}  // namespace firmlog::kafka
