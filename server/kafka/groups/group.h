// One consumer group, under Kafka's classic protocol. Its leader makes the
// assignments, and the daemon only passes them on.

#ifndef FIRMLOG_SERVER_KAFKA_GROUPS_GROUP_H_
#define FIRMLOG_SERVER_KAFKA_GROUPS_GROUP_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "server/kafka/protocol/group_messages.h"

namespace firmlog::kafka {

using Instant = std::chrono::steady_clock::time_point;

inline constexpr size_t kMaxGroupMembers = 1000;
// Of its members' requests and assignments.
inline constexpr size_t kMaxGroupBytes = size_t{32} << 20;

// A connection's. Each member that joined over it holds a reference, and so can
// be counted.
struct Seats {
  std::atomic<bool> is_abandoned = false;  // The connection has closed.
};

// What a member has told the daemon, and what the daemon knows of it.
struct Applicant {
  JoinGroup::Request request;
  bool joins_in_two_steps = false;
  std::string new_id;  // For it to have, if it needs one.
  std::string client_id;
  std::string host;
  // Those of its subscription that it may read.
  std::set<std::string> topics;
  std::shared_ptr<const Seats> seat;

  size_t bytes() const;
};

// It has no clock and no thread, and stores nothing. Each `reply` is called
// once: at once, or in a later call.
class Group {
 public:
  using JoinReply = std::function<void(JoinGroup::Response)>;
  using SyncReply = std::function<void(SyncGroup::Response)>;

  void Join(Applicant applicant, JoinReply reply, Instant now);
  void Sync(SyncGroup::Request request, SyncReply reply, Instant now);
  Error Heartbeat(const MemberRef& who, Instant now);
  Error Leave(const MemberRef& who, Instant now);
  // A caller that is no member may commit only while there are none.
  Error CheckCommit(const MemberRef& who, Instant now);
  // Does what is due.
  void Tick(Instant now);
  // Answers all who wait. It is then of no more use.
  void Dismiss(Error why);

  size_t size() const { return members_.size(); }
  bool is_idle() const { return members_.empty() && promised_.empty(); }
  // Whether no member has the connection that it last joined over.
  bool is_abandoned() const;
  // When it last had a member, or had promised an id.
  Instant last_used() const { return last_used_; }
  size_t bytes() const;
  int32_t generation() const { return generation_; }
  // Whether any member has such a topic, and whether any has a topic at all.
  bool HasTopic(const std::function<bool(const std::string&)>& test) const;
  bool has_topics() const;
  std::set<std::string> topics() const;
  const std::string& protocol_type() const { return protocol_type_; }
  const char* state_name() const;
  DescribeGroups::Group Describe() const;

 private:
  enum class State : uint8_t { kEmpty, kJoining, kSyncing, kStable };

  struct Member {
    std::string id;
    Applicant applicant;
    Blob assignment;
    Instant heard_at;
    // While it waits in either, it cannot time out.
    JoinReply joining;
    SyncReply syncing;

    const NullableString& instance_id() const {
      return applicant.request.member.instance_id;
    }
    const Blob* MetadataFor(const std::string& protocol) const;
    void Refuse(Error why);
  };
  struct Promise {
    Instant until;
    std::shared_ptr<const Seats> seat;
  };

  Member* FindByInstance(const NullableString& instance_id);
  Member* FindById(const std::string& id);
  Error Identify(const MemberRef& who, Member*& member);
  // Also checks the generation, and counts as a sign of life.
  Error Hear(const MemberRef& who, Instant now, Member*& member);
  bool AllSupport(const std::string& protocol, const Member* except) const;
  Error CheckFits(const Applicant& applicant, const Member* member) const;
  void Rejoin(Member& member, Applicant applicant, JoinReply reply,
              Instant now);
  void RemoveIf(const std::function<bool(const Member&)>& test, Instant now);
  void BeginRebalance(Instant now);
  void TryToEndJoining(Instant now);
  std::string ElectProtocol() const;
  std::chrono::milliseconds RebalanceTimeout() const;
  JoinGroup::Response JoinAnswer(const Member& member) const;
  SyncGroup::Response SyncAnswer(const Member& member) const;

  State state_ = State::kEmpty;
  int32_t generation_ = 0;
  std::string protocol_type_;
  std::string protocol_;
  std::string leader_;
  std::list<Member> members_;                // Oldest first.
  std::map<std::string, Promise> promised_;  // By the id that is yet to join.
  Instant gathers_until_;
  Instant deadline_;  // Of joining, or of syncing.
  Instant last_used_;
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_GROUPS_GROUP_H_
