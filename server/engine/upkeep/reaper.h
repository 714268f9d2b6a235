// Deletes the objects whose records have been trimmed.

#ifndef FIRMLOG_SERVER_ENGINE_UPKEEP_REAPER_H_
#define FIRMLOG_SERVER_ENGINE_UPKEEP_REAPER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/archive/archive.h"
#include "server/engine/base/object_store.h"
#include "server/engine/format/object_names.h"
#include "server/engine/sequencer/command.h"

namespace firmlog::engine {

// It goes by the bucket's own list, so it also finds what a crash or a former
// member has left there, and keeps its deadlines there too. Only a leader gets
// anywhere. One thread.
class Reaper {
 public:
  // The references must outlive it.
  Reaper(const TierOptions& options, Archive& archive, CommandRunner& runner)
      : options_(options), archive_(archive), runner_(runner) {}

  // Goes on with a pass over `home`, if one is due. True if there is more to do
  // at once.
  absl::StatusOr<bool> Step(ObjectStore& bucket, const std::string& home);

 private:
  struct Dead {
    std::string name;
    ObjectName parts;
  };

  int64_t NowSeconds() const;
  bool IsDue() const;
  // The log's objects that end by this offset are dead. Null on a follower.
  std::optional<uint64_t> FirstOffsetOf(uint64_t log_id);
  // Takes the dead ones of a page. True if the pass goes on.
  absl::StatusOr<bool> ListPage(ObjectStore& bucket, const std::string& home);
  // Deals with `dead_`, which are one log's.
  absl::Status Condemn(ObjectStore& bucket, const std::string& home);

  const TierOptions& options_;
  Archive& archive_;
  CommandRunner& runner_;
  uint64_t seen_drops_ = 0;
  int64_t last_pass_ = 0;
  int64_t rest_seconds_ = 0;
  int64_t next_pass_ = 0;  // Even if nothing is dropped.
  // Of the pass under way.
  std::optional<std::string> after_;
  std::vector<Dead> dead_;
  std::vector<std::string> doomed_;  // Backwards, so that a marker goes last.
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_UPKEEP_REAPER_H_
