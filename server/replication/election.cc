#include "server/replication/election.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace firmlog::replication {

Report ReportOn(const Context& context) {
  const engine::ReplicaLog& log = context.log;
  const engine::ReplicaMarks& marks = log.marks();
  const uint64_t last_epoch = log.history().back().epoch;
  // The journal may have gone back, and the mark not.
  const bool ends_at_mark = log.end() + 1 == marks.synced.sequence &&
                            last_epoch == marks.synced_after;
  return {.member_id = marks.member_id,
          .synced_epoch = ends_at_mark ? marks.synced.epoch : last_epoch,
          .end = log.end(),
          .committed = log.known_committed(),
          .in_sync_since = marks.in_sync_since,
          .suspect = marks.suspect != 0,
          .vouched = context.vouched};
}

void Election::OnReport(const std::string& from, const Report& report) {
  if (report.abstains) {
    needs_new_epoch_ = true;
  } else {
    reports_[from] = report;
  }
}

bool Election::Step(const Report& own) {
  const Incarnation self = context_.self();
  reports_[self.name] = own;
  // A canvass keeps the others from standing, and only they could go on.
  const bool is_stuck = own.lacks_etcd && Propose().has_value();
  if (context_.now >= canvass_at_ && !is_stuck) {
    canvass_at_ = context_.now + context_.settings.heartbeat();
    for (const Member& member : context_.record().members) {
      // An old daemon is left to time out, and to stand itself.
      if (member.name == self.name || promised_.contains(member.name)) continue;
      context_.Send(member.name, Append{.canvass = true});
    }
  }
  const std::string obstacle = Judge();
  if (context_.now - began_at_ >= context_.settings.timeout &&
      std::exchange(obstacle_, obstacle) != obstacle && !obstacle.empty()) {
    context_.environment.Notice(obstacle);
  }
  if (best_ != self || context_.log.durable() != context_.log.end())
    return false;
  if (std::ranges::none_of(reports_, [this](const auto& each) {
        return IsSound(each.first, each.second);
      })) {
    context_.environment.Notice(absl::StrFormat(
        "every member in sync had a damaged journal, and this one's is the "
        "longest: it has all %d entries that any knows to be committed",
        own.end));
  }
  return true;
}

bool Election::IsSound(const std::string& name, const Report& report) const {
  return !report.suspect &&
         context_.record().IsInSync({name, report.member_id});
}

// Some report must show every committed entry, even if one disk or etcd has
// gone back without a sign.
bool Election::HasEnough() const {
  const GroupRecord& record = context_.record();
  size_t in_sync = 0;
  size_t wiped = 0;
  bool sound = false;
  bool vouched = false;
  bool fresh = false;
  for (const auto& [name, report] : reports_) {
    if (record.IsInSync({name, report.member_id})) {
      ++in_sync;
    } else if (report.suspect) {
      wiped += std::ranges::count(record.in_sync, name, &Incarnation::name);
    }
    if (!IsSound(name, report)) continue;
    sound = true;
    vouched |= report.vouched;
    fresh |= report.vouched && report.fresh;
  }
  const size_t heard = reports_.size() + promised_.size();
  if (std::ranges::all_of(record.in_sync, [&](const Incarnation& member) {
        return vouched ? Heard(member.name) : reports_.contains(member.name);
      })) {
    // The only copy is compared with those who can be reached.
    return record.in_sync.size() > 1 || vouched ||
           heard >= record.members.size() ||
           context_.now - began_at_ >= context_.settings.timeout / 2;
  }
  // So many share a member with any set that has been in sync.
  const size_t least =
      std::min<size_t>(record.min_in_sync, record.members.size());
  const size_t quorum = record.members.size() - least + 1;
  // etcd cannot have been restored in the moment since the leader went.
  if (fresh) return heard >= std::min(quorum, least);
  // An emptied store remembers nothing that would show up an old record.
  if (vouched) return heard - wiped >= quorum;
  return sound && in_sync >= 2 && reports_.size() - wiped >= quorum;
}

std::string Election::Unheard() const {
  std::vector<std::string> names;
  for (const Member& member : context_.record().members) {
    if (!reports_.contains(member.name)) names.push_back(member.name);
  }
  return absl::StrJoin(names, ", ");
}

std::string Election::Judge() {
  best_.reset();
  const int64_t in_sync_since = context_.record().in_sync_since;
  auto best = reports_.find(context_.settings.self.name);
  uint64_t committed = 0;
  for (auto each = reports_.begin(); each != reports_.end(); ++each) {
    const auto& [name, report] = *each;
    if (in_sync_since != 0 && report.in_sync_since > in_sync_since) {
      return absl::StrFormat(
          "cannot lead: etcd has gone back, as %s has seen a later record",
          name);
    }
    committed = std::max(committed, report.committed);
    if (std::tie(report.synced_epoch, report.end) >
        std::tie(best->second.synced_epoch, best->second.end)) {
      best = each;
    }
  }
  if (!HasEnough()) {
    return "cannot lead without comparing journals with more of: " + Unheard();
  }
  if (best->second.end < committed) {
    return absl::StrFormat(
        "cannot lead: entry %d was committed, and the best journal, %s's, ends "
        "at %d",
        committed, best->first, best->second.end);
  }
  // It cannot be passed over: a deposed leader may yet commit what it has.
  if (best->second.lacks_etcd && best->first != context_.settings.self.name) {
    // It may have died since, and then others may be enough.
    needs_new_epoch_ |=
        context_.now - began_at_ >= context_.settings.freshness();
    return absl::StrFormat(
        "cannot lead: %s has a better journal, and cannot reach etcd",
        best->first);
  }
  best_ = {best->first, best->second.member_id};
  return "";
}

std::optional<GroupRecord> Election::Propose() const {
  const bool stands_again =
      needs_new_epoch_ && context_.now - began_at_ >= context_.settings.timeout;
  if (best_.has_value() ? best_ == context_.self() : !stands_again) {
    return std::nullopt;
  }
  GroupRecord record = context_.record();
  ++record.epoch;
  if (!best_.has_value()) return record;
  // It may have been removed meanwhile.
  if (record.Find(best_->name) == nullptr) return record;
  record.leader = best_->name;
  std::erase_if(record.in_sync, [&](const Incarnation& member) {
    return member.name == record.leader;
  });
  record.in_sync.push_back(*best_);
  std::ranges::sort(record.in_sync);
  return record;
}

}  // namespace firmlog::replication
