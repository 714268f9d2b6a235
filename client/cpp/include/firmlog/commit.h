// Changing several logs at once.
//
//   firmlog::CommitParts parts;
//   parts.Append("orders", "paid", {.expected_next_lsn = 7});
//   parts.Append("mail", "receipt");
//   auto stored = client->Commit(parts);

#ifndef FIRMLOG_COMMIT_H_
#define FIRMLOG_COMMIT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "firmlog/append.h"
#include "firmlog/types.h"

namespace firmlog {

// As in AppendOptions.
struct Conditions {
  uint64_t expected_next_lsn = 0;
  std::optional<uint64_t> expected_key_lsn;
  uint64_t fence_token = 0;
};

// What a commit does: see firmlog.v1.Commit. It copies what it is given. A part
// that is not valid fails the commit.
class CommitParts {
 public:
  // At most once for each log, and for each cursor.
  void Append(LogRef log, const Records& records,
              const Conditions& conditions = {});
  void SetCursor(LogRef log, std::string_view cursor,
                 const CursorUpdate& update);

 private:
  friend class Client;

  std::string encoded_;
  absl::Status status_;
};

}  // namespace firmlog

#endif  // FIRMLOG_COMMIT_H_
