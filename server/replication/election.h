// A candidate's comparison of journals, between winning an epoch in etcd and
// leading it.

#ifndef FIRMLOG_SERVER_REPLICATION_ELECTION_H_
#define FIRMLOG_SERVER_REPLICATION_ELECTION_H_

#include <map>
#include <optional>
#include <set>
#include <string>

#include "server/replication/context.h"

namespace firmlog::replication {

// All but `fresh` and `lacks_etcd`.
Report ReportOn(const Context& context);

class Election {
 public:
  // `context` must outlive it. The epoch is promised.
  explicit Election(Context& context)
      : context_(context), began_at_(context.now), canvass_at_(context.now) {}

  void OnReport(const std::string& from, const Report& report);
  // From a daemon that is too old to report, and has promised the epoch.
  void OnAck(const std::string& from) { promised_.insert(from); }

  // Canvasses, and returns whether this member may lead.
  bool Step(const Report& own);
  // The next epoch's record, if this one can have no leader.
  std::optional<GroupRecord> Propose() const;

  bool Heard(const std::string& name) const {
    return reports_.contains(name) || promised_.contains(name);
  }
  // Why it has no result, once that has taken long. Otherwise empty.
  const std::string& obstacle() const { return obstacle_; }

 private:
  bool IsSound(const std::string& name, const Report& report) const;
  bool HasEnough() const;
  std::string Unheard() const;
  // Empty if there is nothing in the way of `best_`.
  std::string Judge();

  Context& context_;
  const Time began_at_;
  Time canvass_at_;
  std::map<std::string, Report> reports_;
  std::set<std::string> promised_;
  bool needs_new_epoch_ = false;
  std::optional<Incarnation> best_;
  std::string obstacle_;
};

}  // namespace firmlog::replication

#endif  // FIRMLOG_SERVER_REPLICATION_ELECTION_H_
