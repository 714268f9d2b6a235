#include "tests/conformance/cpp/json.h"

#include <chrono>
#include <stdexcept>

#include "absl/strings/escaping.h"

namespace firmlog::conformance {
namespace {

std::optional<WhenFull> WhenFullOf(Fields fields) {
  const std::string& name = fields.Text("when_full");
  if (name == "refuse") return WhenFull::kRefuse;
  if (name == "drop_oldest") return WhenFull::kDropOldest;
  if (name.empty() || name == "unspecified") return std::nullopt;
  throw std::runtime_error("unknown when_full " + name);
}

Json ToJson(const LogSettings& settings) {
  const bool refuses = settings.when_full == WhenFull::kRefuse;
  return {{"index_keys", settings.index_keys},
          {"max_age_seconds", settings.max_age_seconds},
          {"max_bytes", settings.max_bytes},
          {"when_full", refuses ? "refuse" : "drop_oldest"},
          {"trim_consumed", settings.trim_consumed},
          {"is_protected", settings.is_protected},
          {"forget_keys", settings.forget_keys}};
}

}  // namespace

const std::string& Fields::Text(const char* name) const {
  static const std::string kEmpty;
  return Has(name) ? json_.at(name).get_ref<const std::string&>() : kEmpty;
}

std::string Fields::Bytes(const char* name) const {
  std::string bytes;
  if (absl::Base64Unescape(Text(name), &bytes)) return bytes;
  throw std::runtime_error(std::string(name) + " is not base64");
}

Fields Fields::Object(const char* name) const {
  static const Json kEmpty = Json::object();
  return Fields(Has(name) ? json_.at(name) : kEmpty);
}

std::vector<Fields> Fields::List(const char* name) const {
  std::vector<Fields> list;
  for (const Json& item : Object(name).json_) list.emplace_back(item);
  return list;
}

Timeout Fields::timeout() const {
  const uint64_t millis = Number("timeout_ms");
  if (millis == 0) return std::nullopt;
  return std::chrono::milliseconds(millis);
}

LogSettings SettingsOf(Fields settings) {
  return {.index_keys = settings.Flag("index_keys"),
          .max_age_seconds = settings.Number("max_age_seconds"),
          .max_bytes = settings.Number("max_bytes"),
          .when_full = WhenFullOf(settings).value_or(WhenFull::kDropOldest),
          .trim_consumed = settings.Flag("trim_consumed"),
          .is_protected = settings.Flag("is_protected"),
          .forget_keys = settings.Flag("forget_keys")};
}

SettingsUpdate UpdateOf(Fields request) {
  return {.max_age_seconds = request.Optional<uint64_t>("max_age_seconds"),
          .max_bytes = request.Optional<uint64_t>("max_bytes"),
          .when_full = WhenFullOf(request),
          .trim_consumed = request.Optional<bool>("trim_consumed"),
          .is_protected = request.Optional<bool>("is_protected"),
          .fence_token = request.Number("fence_token"),
          .forget_keys = request.Optional<bool>("forget_keys")};
}

ReadOptions ReadOptionsOf(Fields request) {
  return {.from_lsn = request.Number("from_lsn"),
          .since_unix_nanos = request.Optional<int64_t>("since_unix_nanos"),
          .last = request.Optional<uint64_t>("last"),
          .cursor = request.Text("cursor"),
          .until_unix_nanos = request.Optional<int64_t>("until_unix_nanos"),
          .limit = request.Number("limit"),
          .key = request.Bytes("key"),
          .follow = request.Flag("follow"),
          .allow_stale = request.Flag("allow_stale")};
}

Record RecordOf(Fields record) {
  Record result{.key = record.Bytes("key"), .body = record.Bytes("body")};
  for (const Fields header : record.List("headers")) {
    result.headers.push_back({header.Text("name"), header.Bytes("value")});
  }
  return result;
}

Json ToJson(const AppendResult& result) {
  return {{"first_lsn", result.first_lsn},
          {"last_lsn", result.last_lsn},
          {"time_unix_nanos", result.time_unix_nanos},
          {"duplicate", result.duplicate},
          {"log_id", result.log_id}};
}

Json ToJson(const CursorInfo& cursor) {
  return {{"name", cursor.name},
          {"next_lsn", cursor.next_lsn},
          {"holds", cursor.holds},
          {"lag", cursor.lag}};
}

Json ToJson(const FenceResult& result) {
  return {{"fence_token", result.fence_token}, {"next_lsn", result.next_lsn}};
}

Json ToJson(const LatestRecord& latest) {
  Json json = {{"lsn", latest.lsn}};
  if (latest.record) json["record"] = ToJson(*latest.record);
  return json;
}

Json ToJson(const LogInfo& log) {
  return {{"name", log.name},
          {"id", log.id},
          {"first_lsn", log.first_lsn},
          {"next_lsn", log.next_lsn},
          {"stored_bytes", log.stored_bytes},
          {"created_unix_nanos", log.created_unix_nanos},
          {"last_append_unix_nanos", log.last_append_unix_nanos},
          {"fence_token", log.fence_token},
          {"key_count", log.key_count},
          {"settings", ToJson(log.settings)},
          {"held_by", log.held_by},
          {"previous_id", log.previous_id},
          {"rewound_to_lsn", log.rewound_to_lsn}};
}

Json ToJson(const ProducerInfo& producer) {
  return {{"next_sequence", producer.next_sequence},
          {"last_lsn", producer.last_lsn},
          {"checksum", producer.checksum}};
}

Json ToJson(const Record& record) {
  Json headers = Json::array();
  for (const Header& header : record.headers) {
    headers.push_back(
        {{"name", header.name}, {"value", absl::Base64Escape(header.value)}});
  }
  return {{"body", absl::Base64Escape(record.body)},
          {"key", absl::Base64Escape(record.key)},
          {"headers", std::move(headers)},
          {"lsn", record.lsn},
          {"time_unix_nanos", record.time_unix_nanos}};
}

Json ToJson(const ServerInfo& info) {
  Json json = {{"version", info.version},
               {"store_id", info.store_id},
               {"medium", info.medium},
               {"survives", info.survives},
               {"journal_bytes", info.journal_bytes},
               {"journal_used_bytes", info.journal_used_bytes},
               {"log_count", info.log_count},
               {"appended_batches", info.appended_batches},
               {"appended_records", info.appended_records},
               {"barriers", info.barriers},
               {"disk_full", info.disk_full},
               {"format_level", info.format_level},
               {"role", info.role},
               {"group", info.group},
               {"member", info.member}};
  if (!info.refusal.ok()) json["refusal"] = Answer(info.refusal).at("error");
  return json;
}

Json ToJson(const TrimResult& result) {
  return {{"first_lsn", result.first_lsn}, {"held_by", result.held_by}};
}

Json Ok(Json response) { return {{"ok", std::move(response)}}; }

Json Answer(const absl::Status& status) {
  if (status.ok()) return Ok();
  const ErrorDetail detail = DetailOf(status);
  const bool unknown = detail.outcome == Outcome::kUnknown;
  return {{"error",
           {{"reason", ReasonName(detail.reason)},
            {"outcome", unknown ? "unknown" : "not_written"},
            {"message", std::string(status.message())},
            {"actual", detail.actual},
            {"actual_end", detail.actual_end},
            {"leader", LeaderOf(status)}}}};
}

}  // namespace firmlog::conformance
