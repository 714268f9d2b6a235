// The values that the engine and the C++ client both speak. Each mirrors a
// message of proto/firmlog/v1/firmlog.proto, which documents its fields.

#ifndef FIRMLOG_TYPES_H_
#define FIRMLOG_TYPES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace firmlog {

// A log's name and, if not 0, the id that it must have. Borrows the name.
struct LogRef {
  // NOLINTBEGIN(google-explicit-constructor): a name alone is the usual case.
  LogRef() = default;
  LogRef(const char* log_name) : name(log_name) {}
  LogRef(const std::string& log_name) : name(log_name) {}
  LogRef(std::string_view log_name, uint64_t log_id = 0)
      : name(log_name), id(log_id) {}
  // NOLINTEND(google-explicit-constructor)

  std::string_view name;
  uint64_t id = 0;
};

// A newer daemon may give other values.
enum class WhenFull : uint8_t { kDropOldest = 1, kRefuse = 2 };

struct LogSettings {
  bool index_keys = false;
  uint64_t max_age_seconds = 0;
  uint64_t max_bytes = 0;
  WhenFull when_full = WhenFull::kDropOldest;
  bool trim_consumed = false;
  bool is_protected = false;
  bool forget_keys = false;

  bool operator==(const LogSettings&) const = default;
};

struct SettingsUpdate {
  std::optional<uint64_t> max_age_seconds;
  std::optional<uint64_t> max_bytes;
  std::optional<WhenFull> when_full;
  std::optional<bool> trim_consumed;
  std::optional<bool> is_protected;
  uint64_t fence_token = 0;
  std::optional<bool> forget_keys;
};

struct LogInfo {
  std::string name;
  uint64_t id = 0;
  uint64_t first_lsn = 0;
  uint64_t next_lsn = 0;
  uint64_t stored_bytes = 0;
  int64_t created_unix_nanos = 0;
  int64_t last_append_unix_nanos = 0;
  uint64_t fence_token = 0;
  uint64_t key_count = 0;
  LogSettings settings;
  std::string held_by;
  uint64_t previous_id = 0;
  uint64_t rewound_to_lsn = 0;
  uint64_t disk_bytes = 0;
  uint64_t tiered_bytes = 0;
};

struct LogPage {
  std::vector<LogInfo> logs;
  std::string next_page_token;
};

struct ServerInfo {
  std::string version;
  std::string store_id;
  std::string medium;
  std::string survives;
  uint64_t journal_bytes = 0;
  uint64_t journal_used_bytes = 0;
  uint64_t log_count = 0;
  uint64_t appended_batches = 0;
  uint64_t appended_records = 0;
  uint64_t barriers = 0;
  bool disk_full = false;
  std::string role = "single";
  std::string group;
  uint32_t format_level = 0;
  std::string member;
  absl::Status refusal;  // OK while it takes appends.
};

struct GroupMember {
  std::string name;
  std::string client_address;
  std::string peer_address;
  bool in_sync = false;
  uint64_t lag_entries = 0;
  int64_t lag_nanos = 0;
  uint32_t format_level = 0;
};

// A firmlog.v1.GetGroupResponse.
struct GroupInfo {
  std::string group;
  std::string member;
  std::string role;
  bool serving = false;
  bool suspect = false;
  bool etcd_reachable = false;
  uint64_t epoch = 0;
  std::string leader;
  uint32_t min_in_sync = 0;
  std::vector<GroupMember> members;
  std::string problem;
};

struct AppendResult {
  uint64_t first_lsn = 0;
  uint64_t last_lsn = 0;
  int64_t time_unix_nanos = 0;
  uint64_t log_id = 0;
  bool duplicate = false;
};

struct Filter {
  enum class Test : uint8_t { kRegex, kHeader, kHeaderName, kKey };

  Test test = Test::kRegex;
  std::string name;   // Of the header.
  std::string value;  // The regular expression, the header's value or the key.
  bool negate = false;
  bool ignore_case = false;
};

// At most one of the first four says where to start.
struct ReadOptions {
  uint64_t from_lsn = 0;
  std::optional<int64_t> since_unix_nanos;
  std::optional<uint64_t> last;
  std::string cursor;

  std::optional<int64_t> until_unix_nanos;
  uint64_t limit = 0;
  std::string key;
  bool follow = false;
  bool allow_stale = false;
  uint64_t end_lsn = 0;
  std::optional<int64_t> min_time_unix_nanos;
  std::vector<Filter> filters;
  bool reverse = false;

  // Whether it needs a daemon that can search.
  bool searches() const { return reverse || !filters.empty(); }
};

struct FenceResult {
  uint64_t fence_token = 0;
  uint64_t next_lsn = 0;
};

struct TrimResult {
  uint64_t first_lsn = 0;
  std::string held_by;
};

struct ProducerInfo {
  uint64_t next_sequence = 1;
  uint64_t last_lsn = 0;
  uint32_t checksum = 0;
};

struct CursorInfo {
  std::string name;
  uint64_t next_lsn = 0;
  bool holds = false;
  uint64_t lag = 0;
};

struct CursorUpdate {
  uint64_t next_lsn = 0;
  std::optional<uint64_t> expected_next_lsn;
  std::optional<bool> holds;
  uint64_t fence_token = 0;  // If not 0, the token that the log must have.
};

}  // namespace firmlog

#endif  // FIRMLOG_TYPES_H_
