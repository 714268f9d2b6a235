#include "server/security/guard.h"

#include <algorithm>
#include <functional>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "firmlog/error.h"
#include "firmlog/names.h"

namespace firmlog::security {
namespace {

// A certificate may have any number of names.
constexpr size_t kMaxDescribedIdentities = 2;

const char* VerbOf(Rights rights) {
  switch (rights) {
    case kRead:
      return "read";
    case kAppend:
      return "append to";
    case kAdmin:
      return "administer";
    case kHold:
      return "work a queue, which takes the right \"hold\", of";
    case kAnyRight:
      break;
  }
  return "use";
}

}  // namespace

void Guard::SetRules(Rules rules) {
  // The old ones are freed outside the lock.
  auto other = std::make_shared<const Rules>(std::move(rules));
  const std::lock_guard lock(mutex_);
  rules_.swap(other);
  ++version_;
}

bool Guard::Knows(const std::string& identity) {
  const std::lock_guard lock(mutex_);
  return rules_ != nullptr && rules_->contains(identity);
}

Guard::Denials Guard::TakeDenials() {
  const std::lock_guard lock(mutex_);
  return std::exchange(denials_, {});
}

void Caller::Refresh() {
  std::unique_lock lock(guard_->mutex_);
  const std::shared_ptr<const Rules> rules = guard_->rules_;
  version_ = guard_->version_.load();
  lock.unlock();

  grants_.clear();
  token_line_ = 0;
  if (!credentials_.token.empty()) {
    const auto found = rules->find(credentials_.token);
    if (found == rules->end()) return;
    grants_ = found->second;
    token_line_ = grants_.front().line;
  }
  for (const std::string& identity : credentials_.identities) {
    if (const auto found = rules->find(identity); found != rules->end()) {
      grants_.insert(grants_.end(), found->second.begin(), found->second.end());
    }
  }
}

absl::Status Caller::CheckEveryLog(Rights rights) {
  // Only "*" covers the empty name.
  if (May(rights, "")) return absl::OkStatus();
  return Deny(absl::StrFormat("%s every log", VerbOf(rights)));
}

bool Caller::MayAnywhere(Rights rights) {
  if (guard_->version_.load() != version_) Refresh();
  return version_ == 0 ||
         std::ranges::any_of(grants_, [rights](const Grant& grant) {
           return (grant.rights & rights) != 0;
         });
}

absl::Status Caller::CheckKnown() {
  return IsKnown() ? absl::OkStatus() : Deny("use this daemon");
}

std::vector<uint64_t> Caller::OwnerDigests(std::string_view log) {
  if (!May(kRead, log)) return {};
  std::vector<const Grant*> readers;
  for (const Grant& grant : grants_) {
    if ((grant.rights & kRead) != 0 && grant.Covers(log))
      readers.push_back(&grant);
  }
  // An identity that many share may have the lesser right. A name outlasts a
  // token.
  std::ranges::stable_sort(readers, std::greater(), [](const Grant* grant) {
    return std::pair(grant->rights & kHold, grant->is_named);
  });
  std::vector<uint64_t> digests;
  digests.reserve(readers.size() + 1);
  for (const Grant* const grant : readers) digests.push_back(grant->owner);
  // For the cursors that its token made before it had a name.
  if (token_line_ != 0) digests.push_back(DigestOf(credentials_.token));
  return digests;
}

absl::Status Caller::DenyLog(Rights rights, std::string_view log) {
  return Deny(absl::StrFormat("%s the log %s", VerbOf(rights), Quote(log)));
}

absl::Status Caller::Deny(std::string_view action) {
  std::string message =
      absl::StrFormat("%s may not %s", Describe(), std::string(action));
  if (!credentials_.token.empty() && token_line_ == 0) {
    message += credentials_.token == TokenIdentity("")
                   ? ": its authorization header is not \"Bearer TOKEN\""
                   : ": the access file lacks its SHA-256, which is taken "
                     "without a line end";
  }
  absl::Status status = Refusal(Reason::kPermissionDenied, message);
  const std::lock_guard lock(guard_->mutex_);
  ++guard_->denials_.count;
  guard_->denials_.last.swap(message);
  return status;
}

std::string Caller::Describe() const {
  std::vector<std::string> parts;
  for (const std::string& identity : credentials_.identities) {
    if (parts.size() < kMaxDescribedIdentities)
      parts.push_back(Quote(identity));
  }
  const std::string who =
      parts.empty() ? "a caller" : absl::StrJoin(parts, " or ");
  if (token_line_ != 0) {
    return absl::StrFormat("%s with the token of line %d", who, token_line_);
  }
  if (!credentials_.token.empty()) return who + " with an unknown token";
  return parts.empty() ? "a caller with no certificate or token" : who;
}

}  // namespace firmlog::security
