// The client's values in the driver protocol's JSON.

#ifndef FIRMLOG_TESTS_CONFORMANCE_CPP_JSON_H_
#define FIRMLOG_TESTS_CONFORMANCE_CPP_JSON_H_

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "firmlog/client.h"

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

LogSettings SettingsOf(Fields settings);
SettingsUpdate UpdateOf(Fields request);
ReadOptions ReadOptionsOf(Fields request);
Record RecordOf(Fields record);

Json ToJson(const AppendResult& result);
Json ToJson(const CursorInfo& cursor);
Json ToJson(const FenceResult& result);
Json ToJson(const LatestRecord& latest);
Json ToJson(const LogInfo& log);
Json ToJson(const ProducerInfo& producer);
Json ToJson(const Record& record);
Json ToJson(const ServerInfo& info);
Json ToJson(const TrimResult& result);
template <typename T>
Json ToJson(const std::vector<T>& values) {
  Json list = Json::array();
  for (const T& value : values) list.push_back(ToJson(value));
  return list;
}

// Whole answers. With a `name`, the value is that field of the response.
Json Ok(Json response = Json::object());
Json Answer(const absl::Status& status);
template <typename T>
Json Answer(const absl::StatusOr<T>& result, const char* name = nullptr) {
  if (!result.ok()) return Answer(result.status());
  return Ok(name == nullptr ? ToJson(*result) : Json{{name, ToJson(*result)}});
}

}  // namespace firmlog::conformance

#endif  // FIRMLOG_TESTS_CONFORMANCE_CPP_JSON_H_
