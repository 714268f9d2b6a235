// The client's values in the driver protocol's JSON.

#ifndef FIRMLOG_TESTS_CONFORMANCE_CPP_JSON_H_
#define FIRMLOG_TESTS_CONFORMANCE_CPP_JSON_H_

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "firmlog/client.h"

namespace firmlog {

NLOHMANN_JSON_SERIALIZE_ENUM(WhenFull, {{WhenFull::kDropOldest, "drop_oldest"},
                                        {WhenFull::kRefuse, "refuse"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LogSettings, index_keys,
                                                max_age_seconds, max_bytes,
                                                when_full, trim_consumed,
                                                is_protected, forget_keys)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LogInfo, name, id, first_lsn, next_lsn,
                                   stored_bytes, created_unix_nanos,
                                   last_append_unix_nanos, fence_token,
                                   key_count, settings, held_by, previous_id,
                                   rewound_to_lsn, disk_bytes, tiered_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AppendResult, first_lsn, last_lsn,
                                   time_unix_nanos, duplicate, log_id)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CursorInfo, name, next_lsn, holds, lag)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FenceResult, fence_token, next_lsn)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProducerInfo, next_sequence, last_lsn,
                                   checksum)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrimResult, first_lsn, held_by)

// NOLINTBEGIN(readability-identifier-naming): the library looks for this name.
void to_json(nlohmann::json& json, const LatestRecord& latest);
void to_json(nlohmann::json& json, const ReadBatch& batch);
void to_json(nlohmann::json& json, const Record& record);
void to_json(nlohmann::json& json, const ServerInfo& info);
// NOLINTEND(readability-identifier-naming)

}  // namespace firmlog

namespace firmlog::conformance {

using Json = nlohmann::json;

// One object of a request, which it borrows. A missing field is zero or empty,
// and a malformed one throws.
class Fields {
 public:
  explicit Fields(const Json& json) : json_(json) {}

  bool Has(const char* name) const { return json_.contains(name); }
  template <typename T>
  std::optional<T> Optional(const char* name) const {
    if (!Has(name)) return std::nullopt;
    return json_.at(name).get<T>();
  }
  uint64_t Number(const char* name) const {
    return Optional<uint64_t>(name).value_or(0);
  }
  bool Flag(const char* name) const {
    return Optional<bool>(name).value_or(false);
  }
  const std::string& Text(const char* name) const;
  std::string Bytes(const char* name) const;
  Fields Object(const char* name) const;
  std::vector<Fields> List(const char* name) const;

  LogRef log() const { return {Text("log"), Number("log_id")}; }
  Timeout timeout() const;
  CallOptions call() const { return {.timeout = timeout()}; }

 private:
  const Json& json_;
};

SettingsUpdate UpdateOf(Fields request);
Filter FilterOf(Fields given);
ReadOptions ReadOptionsOf(Fields request);
Record RecordOf(Fields record);

// Whole answers. With a `name`, the value is that field of the response.
Json Ok(Json response = Json::object());
Json Answer(const absl::Status& status);
template <typename T>
Json Answer(const absl::StatusOr<T>& result, const char* name = nullptr) {
  if (!result.ok()) return Answer(result.status());
  return Ok(name == nullptr ? Json(*result) : Json{{name, *result}});
}

}  // namespace firmlog::conformance

#endif  // FIRMLOG_TESTS_CONFORMANCE_CPP_JSON_H_
