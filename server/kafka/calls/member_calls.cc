// The calls of a group's members.

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "server/engine/base/entropy.h"
#include "server/kafka/calls/calls.h"
#include "server/kafka/exchange/bounds.h"

namespace firmlog::kafka {
namespace {

constexpr int32_t kMaxSessionTimeoutMs = 30 * 60 * 1000;
constexpr size_t kMaxProtocols = 32;
constexpr size_t kShownClientIdBytes = 128;

// Where a group leaves its answer, whether or not anyone still waits.
template <typename Response>
class Mailbox {
 public:
  explicit Mailbox(Exchange& exchange) : exchange_(&exchange) {}

  // Any thread.
  void Put(Response response) {
    const std::lock_guard lock(mutex_);
    if (exchange_ == nullptr) return;
    response_ = std::move(response);
    exchange_->Wake();
  }

  // Responds, and returns true, unless it is still worth waiting.
  bool TryToRespond() {
    const std::lock_guard lock(mutex_);
    if (!response_ && !exchange_->interrupted()) return false;
    std::exchange(exchange_, nullptr)
        ->Respond(
            std::move(response_).value_or(Response{Error::kNotCoordinator}));
    return true;
  }

 private:
  std::mutex mutex_;  // Guards both.
  Exchange* exchange_;
  std::optional<Response> response_;
};

// `ask` gives the group a function for its answer.
template <typename Response, typename Ask>
net::Routine AwaitGroup(Exchange& exchange, std::string id, size_t new_bytes,
                        Ask ask) {
  const auto mailbox = std::make_shared<Mailbox<Response>>(exchange);
  const auto use = [&](Group& group, Instant now) {
    ask(group, std::bind_front(&Mailbox<Response>::Put, mailbox), now);
    return Error::kNone;
  };
  const Error error = exchange.commons().coordinator.With(id, exchange.caller(),
                                                          use, new_bytes);
  if (error != Error::kNone) mailbox->Put({error});
  while (!mailbox->TryToRespond()) co_await exchange.Wait();
  co_return absl::OkStatus();
}

// A group that is not of consumers, such as Kafka Connect's, counts as reading
// the topic of its own name. Null if the caller may read none of those that it
// names.
std::optional<std::set<std::string>> ReadableTopicsOf(
    const JoinGroup::Request& request, security::Caller& caller) {
  const bool consumes = request.protocol_type == "consumer";
  std::vector<std::string> topics;
  if (!consumes) {
    topics = {request.group};
  } else if (!request.protocols.empty()) {
    ByteReader reader(request.protocols[0].metadata.bytes);
    Wire(reader, {})(/*version*/ int16_t{}, topics);
  }
  const size_t denied =
      std::erase_if(topics, [&caller](const std::string& topic) {
        return !MayReadTopic(caller, topic);
      });
  if (!caller.MayAnywhere(security::kRead) ||
      (consumes && topics.empty() && denied != 0))
    return std::nullopt;
  return std::set(topics.begin(), topics.end());
}

Error CheckJoin(const JoinGroup::Request& request, const Client& client) {
  if (request.group.empty()) return Error::kInvalidGroupId;
  if (request.session_timeout_ms <= 0 ||
      request.session_timeout_ms > kMaxSessionTimeoutMs)
    return Error::kInvalidSessionTimeout;
  if (request.protocols.size() > kMaxProtocols)
    return Error::kInconsistentGroupProtocol;
  return request.member.id.empty() && std::cmp_greater(client.seats.use_count(),
                                                       kMaxMembersOfConnection)
             ? Error::kGroupMaxSizeReached
             : Error::kNone;
}

}  // namespace

net::Routine Serve(Exchange& exchange, JoinGroup::Request& request) {
  const Client& client = exchange.client();
  std::optional<std::set<std::string>> topics =
      ReadableTopicsOf(request, exchange.caller());
  if (const Error error = topics ? CheckJoin(request, client)
                                 : Error::kGroupAuthorizationFailed;
      error != Error::kNone) {
    exchange.Respond(JoinGroup::Response{error});
    co_return absl::OkStatus();
  }
  engine::Entropy entropy(std::nullopt);
  Applicant applicant;
  applicant.joins_in_two_steps =
      exchange.version() >= JoinGroup::kFirstVersionInTwoSteps;
  applicant.client_id = exchange.client_id();
  // Clients know their own instance by this start.
  applicant.new_id =
      absl::StrFormat("%s-%016x%016x",
                      request.member.instance_id.value_or(exchange.client_id())
                          .substr(0, kShownClientIdBytes),
                      entropy.Next(), entropy.Next());
  applicant.host = client.host;
  applicant.topics = *std::move(topics);
  applicant.seat = client.seats;
  applicant.request = std::move(request);
  net::Routine joining = AwaitGroup<JoinGroup::Response>(
      exchange, applicant.request.group, applicant.bytes(),
      [&applicant](Group& group, Group::JoinReply reply, Instant now) {
        group.Join(std::move(applicant), std::move(reply), now);
      });
  co_return co_await joining;
}

net::Routine Serve(Exchange& exchange, SyncGroup::Request& request) {
  size_t bytes = 0;
  for (const SyncGroup::Assignment& each : request.assignments)
    bytes += each.assignment.bytes.size();
  return AwaitGroup<SyncGroup::Response>(
      exchange, request.group, bytes,
      [&request](Group& group, Group::SyncReply reply, Instant now) {
        group.Sync(std::move(request), std::move(reply), now);
      });
}

Heartbeat::Response Serve(Exchange& exchange, Heartbeat::Request& request) {
  return {exchange.commons().coordinator.With(
      request.group, exchange.caller(), [&request](Group& group, Instant now) {
        return group.Heartbeat(request.member, now);
      })};
}

LeaveGroup::Response Serve(Exchange& exchange, LeaveGroup::Request& request) {
  if (request.members.size() > kMaxGroupMembers)
    return {Error::kInvalidRequest};
  LeaveGroup::Response response;
  response.error = exchange.commons().coordinator.With(
      request.group, exchange.caller(), [&](Group& group, Instant now) {
        for (const MemberRef& member : request.members)
          response.members.push_back({member, group.Leave(member, now)});
        return exchange.version() < LeaveGroup::kFirstVersionWithMany
                   ? response.members[0].error
                   : Error::kNone;
      });
  return response;
}

}  // namespace firmlog::kafka
