#include "tests/conformance/cpp/json.h"

#include <chrono>
#include <stdexcept>

#include "absl/strings/escaping.h"

namespace firmlog::conformance {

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

SettingsUpdate UpdateOf(Fields request) {
  return {.max_age_seconds = request.Optional<uint64_t>("max_age_seconds"),
          .max_bytes = request.Optional<uint64_t>("max_bytes"),
          .when_full = request.Optional<WhenFull>("when_full"),
          .trim_consumed = request.Optional<bool>("trim_consumed"),
          .is_protected = request.Optional<bool>("is_protected"),
          .fence_token = request.Number("fence_token"),
          .forget_keys = request.Optional<bool>("forget_keys")};
}

Filter FilterOf(Fields given) {
  Filter filter{.value = given.Text("regex"),
                .negate = given.Flag("negate"),
                .ignore_case = given.Flag("ignore_case")};
  if (given.Has("header")) {
    filter.test = Filter::Test::kHeader;
    filter.name = given.Object("header").Text("name");
    filter.value = given.Object("header").Bytes("value");
  } else if (given.Has("header_name")) {
    filter.test = Filter::Test::kHeaderName;
    filter.name = given.Text("header_name");
  } else if (given.Has("key")) {
    filter.test = Filter::Test::kKey;
    filter.value = given.Bytes("key");
  }
  return filter;
}

ReadOptions ReadOptionsOf(Fields request) {
  std::vector<Filter> filters;
  for (const Fields each : request.List("filters")) {
    filters.push_back(FilterOf(each));
  }
  return {.from_lsn = request.Number("from_lsn"),
          .since_unix_nanos = request.Optional<int64_t>("since_unix_nanos"),
          .last = request.Optional<uint64_t>("last"),
          .cursor = request.Text("cursor"),
          .until_unix_nanos = request.Optional<int64_t>("until_unix_nanos"),
          .limit = request.Number("limit"),
          .key = request.Bytes("key"),
          .follow = request.Flag("follow"),
          .allow_stale = request.Flag("allow_stale"),
          .end_lsn = request.Number("end_lsn"),
          .filters = std::move(filters),
          .reverse = request.Flag("reverse")};
}

Record RecordOf(Fields record) {
  Record result{.key = record.Bytes("key"),
                .body = record.Bytes("body"),
                .writer_time_unix_nanos =
                    record.Optional<int64_t>("writer_time_unix_nanos")};
  for (const Fields header : record.List("headers")) {
    result.headers.push_back({header.Text("name"), header.Bytes("value")});
  }
  return result;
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

namespace firmlog {

void to_json(nlohmann::json& json, const LatestRecord& latest) {
  json = {{"lsn", latest.lsn}};
  if (latest.record) json["record"] = *latest.record;
}

void to_json(nlohmann::json& json, const ReadBatch& batch) {
  json = {{"records", batch.records},
          {"next_lsn", batch.next_lsn},
          {"end_lsn", batch.end_lsn},
          {"scanned_records", batch.scanned_records}};
  if (const auto& time = batch.reached_unix_nanos) {
    json["reached_unix_nanos"] = *time;
  }
}

void to_json(nlohmann::json& json, const Record& record) {
  json = {{"body", absl::Base64Escape(record.body)},
          {"key", absl::Base64Escape(record.key)},
          {"headers", nlohmann::json::array()},
          {"lsn", record.lsn},
          {"time_unix_nanos", record.time_unix_nanos}};
  if (record.writer_time_unix_nanos) {
    json["writer_time_unix_nanos"] = *record.writer_time_unix_nanos;
  }
  for (const Header& header : record.headers) {
    json["headers"].push_back(
        {{"name", header.name}, {"value", absl::Base64Escape(header.value)}});
  }
}

void to_json(nlohmann::json& json, const ServerInfo& info) {
  json = {{"version", info.version},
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
  if (info.refusal.ok()) return;
  json["refusal"] = conformance::Answer(info.refusal).at("error");
}

}  // namespace firmlog
