#include "cli/log_selection.h"

#include <algorithm>

#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::cli {

LogSelection::LogSelection(Client& client,
                           const std::vector<std::string>& patterns)
    : client_(client) {
  for (const std::string& pattern : patterns) {
    if (pattern.ends_with('*')) {
      prefixes_.insert(pattern.substr(0, pattern.size() - 1));
    } else {
      names_.insert(pattern);
    }
  }
}

absl::StatusOr<std::vector<SelectedLog>> LogSelection::TakeNew(
    const CallOptions& call) {
  std::set<std::pair<std::string, uint64_t>> found;
  for (const std::string& name : names_) found.emplace(name, 0);
  for (const std::string& prefix : prefixes_) {
    LogPage page;
    do {
      FIRMLOG_ASSIGN_OR_RETURN(
          page, client_.ListLogs(prefix, page.next_page_token, 0, call));
      for (const LogInfo& log : page.logs) {
        if (!names_.contains(log.name)) found.emplace(log.name, log.id);
      }
    } while (!page.next_page_token.empty());
  }
  std::vector<SelectedLog> fresh;
  for (const auto& log : found) {
    if (!given_.insert(log).second) continue;
    fresh.push_back({log.first, log.second, names_.contains(log.first)});
  }
  return fresh;
}

absl::Status LogSelection::CheckEachPrefixIsIn(
    const std::vector<std::string>& logs) const {
  for (const std::string& prefix : prefixes_) {
    if (std::ranges::none_of(logs, [&prefix](const std::string& log) {
          return log.starts_with(prefix);
        })) {
      return absl::NotFoundError("no log that you may read matches " +
                                 Quote(prefix + "*"));
    }
  }
  return absl::OkStatus();
}

}  // namespace firmlog::cli
