// Which logs some names and prefixes stand for.

#ifndef FIRMLOG_CLI_LOG_SELECTION_H_
#define FIRMLOG_CLI_LOG_SELECTION_H_

#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "firmlog/client.h"

namespace firmlog::cli {

struct SelectedLog {
  std::string name;
  uint64_t id = 0;  // 0 if it is not known.
  // It was named in full, and so must be there and be readable.
  bool is_required = false;
};

// One thread.
class LogSelection {
 public:
  // `client` must outlive it. A pattern is a name, or a prefix and "*".
  LogSelection(Client& client, const std::vector<std::string>& patterns);

  bool has_prefixes() const { return !prefixes_.empty(); }
  // The logs that it has not given before, in order of name.
  absl::StatusOr<std::vector<SelectedLog>> TakeNew(const CallOptions& call);
  // Fails for a prefix that none of `logs` has.
  absl::Status CheckEachPrefixIsIn(const std::vector<std::string>& logs) const;

 private:
  Client& client_;
  std::set<std::string> names_;
  std::set<std::string> prefixes_;
  std::set<std::pair<std::string, uint64_t>> given_;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_LOG_SELECTION_H_
