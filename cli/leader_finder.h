// Finding the member that speaks for a group.

#ifndef FIRMLOG_CLI_LEADER_FINDER_H_
#define FIRMLOG_CLI_LEADER_FINDER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "command/globals.h"
#include "command/output.h"
#include "firmlog/client.h"

namespace firmlog::cli {

// A daemon that has answered, and what it said.
struct Sighting {
  std::shared_ptr<Client> client;
  ServerInfo info;
  // The leader, as far as this daemon is in touch with one.
  std::string leader;
  std::string leader_address;
};

// The fields member, role, leader, leader_address and those of the refusal.
Fields StandingOf(const Globals& globals, const Sighting& sighting);

// Any member answers GetInfo and GetMetrics, so the client does not take those
// calls to the leader by itself. For the main thread.
class LeaderFinder {
 public:
  // Connects. `globals` must outlive it.
  static absl::StatusOr<LeaderFinder> Open(const Globals& globals);

  bool has_several_addresses() const { return addresses_.size() > 1; }
  // The client of those addresses.
  Client& given() { return *given_; }

  // Whichever daemon answers at the addresses that were given.
  absl::StatusOr<Sighting> AskGiven();
  // The leader or, if none is within reach, the daemon that knows most. It also
  // tries `hint`, an address that may be empty.
  absl::StatusOr<Sighting> Find(const std::string& hint = "");

 private:
  explicit LeaderFinder(const Globals& globals) : globals_(globals) {}

  absl::StatusOr<Sighting> Visit(const std::string& address) const;

  const Globals& globals_;
  std::vector<std::string> addresses_;
  std::shared_ptr<Client> given_;
  std::shared_ptr<Client> found_;  // Null unless Find() last went elsewhere.
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_LEADER_FINDER_H_
