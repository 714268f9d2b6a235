#include "cli/json_record.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "command/values.h"
#include "firmlog/names.h"

namespace firmlog::cli {
namespace {

// Follows the library's events. A document would hide a repeated field, lose
// the order of headers, and take many times a bad line's size.
class RecordBuilder final : public nlohmann::json::json_sax_t {
 public:
  absl::StatusOr<Record> Finish() && {
    if (!problem_.empty()) return BadUsage(problem_);
    if (!seen_[kBody]) return BadUsage(R"(it needs a "body", if only "")");
    return std::move(record_);
  }

  bool start_object(size_t /*size*/) override {
    if (place_ == Place::kOutside) return Enter(Place::kRecord);
    if (Expects(kHeaders)) return Enter(Place::kHeaderMap);
    if (place_ != Place::kHeaderList) return RefuseValue();
    record_.headers.emplace_back();
    seen_.reset(kName).reset(kValue);
    return Enter(Place::kHeader);
  }

  bool end_object() override {
    if (place_ != Place::kHeader) return Enter(Place::kRecord);
    if (seen_[kName] && seen_[kValue]) return Enter(Place::kHeaderList);
    return Refuse(R"(a header needs a "name" and a "value")");
  }

  bool start_array(size_t /*size*/) override {
    return Expects(kHeaders) ? Enter(Place::kHeaderList) : RefuseValue();
  }

  bool end_array() override { return Enter(Place::kRecord); }

  bool key(std::string& name) override {
    name_ = name;
    if (place_ == Place::kHeaderMap) {
      record_.headers.push_back({name, ""});
      part_ = kValue;
      is_base64_ = false;
      return true;
    }
    const bool in_header = place_ == Place::kHeader;
    is_base64_ = name.ends_with(kBase64);
    if (is_base64_) name.resize(name.size() - kBase64.size());
    part_ = static_cast<Part>(std::ranges::find(kNames, name) - kNames.begin());
    if (part_ == kParts || in_header != (part_ == kName || part_ == kValue) ||
        (is_base64_ && part_ > kValue)) {
      return Refuse(absl::StrFormat(
          "%s is not a field of %s", Quote(name_),
          in_header ? "a header, which has a name and a value"
                    : "a record, which has a body, key, headers and "
                      "writer_time\nto store each line as it is, leave out "
                      "--from-json"));
    }
    if (seen_[part_]) return Refuse(Quote(name) + " is given twice");
    seen_.set(part_);
    return true;
  }

  bool string(std::string& text) override {
    if (Expects(kWriterTime)) return TakeTime(text);
    std::string* const target = BytesOfPart();
    if (target == nullptr) return TakeOther();
    if (!is_base64_) {
      *target = std::move(text);
    } else if (!absl::Base64Unescape(text, target)) {
      return Refuse(Quote(name_) + " is not base64");
    }
    return true;
  }

  bool null() override {
    return Expects(kKey) || Expects(kHeaders) || Expects(kWriterTime) ||
           TakeOther();
  }

  bool boolean(bool value) override {
    if (!Expects(kHasNulls)) return TakeOther();
    return !value ||
           Refuse(
               "it came through Kafka with a null value or an empty key, which "
               "only Kafka's clients can write\nto store it as it reads, pass "
               "it through jq -c 'del(.has_nulls)'");
  }

  bool number_integer(int64_t /*value*/) override { return TakeOther(); }
  bool number_unsigned(uint64_t /*value*/) override { return TakeOther(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return TakeOther();
  }
  bool binary(binary_t& /*value*/) override { return RefuseValue(); }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // The library's words, without its own position or a token of any length.
    std::string_view cause = error.what();
    cause = cause.substr(0, cause.find("; last read"));
    const size_t dash = cause.find(" - ");
    return Refuse(absl::StrFormat(
        "bad JSON at byte %d%s\neach line must be one whole object, as from "
        "jq -c",
        position,
        dash == std::string_view::npos
            ? ""
            : ": " + std::string(cause.substr(dash + 3))));
  }

 private:
  enum class Place : uint8_t {
    kOutside,
    kRecord,
    kHeaderMap,   // {"NAME": "VALUE", ...}
    kHeaderList,  // [HEADER, ...]
    kHeader,      // {"name": "NAME", "value": "VALUE"}
  };
  // Those up to kValue are bytes. Those from kLsn say where a record came from.
  enum Part : uint8_t {
    kBody,
    kKey,
    kName,
    kValue,
    kHeaders,
    kWriterTime,
    kHasNulls,
    kLsn,
    kTime,
    kLog,
    kParts,
  };
  static constexpr std::array<std::string_view, kParts> kNames = {
      "body",        "key",       "name", "value", "headers",
      "writer_time", "has_nulls", "lsn",  "time",  "log"};
  static constexpr std::string_view kBase64 = "_base64";

  bool Expects(Part part) const {
    return place_ == Place::kRecord && part_ == part;
  }

  bool InObject() const {
    return place_ != Place::kOutside && place_ != Place::kHeaderList;
  }

  bool Enter(Place place) {
    place_ = place;
    return true;
  }

  // Null unless the next value is bytes.
  std::string* BytesOfPart() {
    if (!InObject() || part_ > kValue) return nullptr;
    if (part_ == kBody) return &record_.body;
    if (part_ == kKey) return &record_.key;
    Header& header = record_.headers.back();
    return part_ == kName ? &header.name : &header.value;
  }

  // Unlike --writer-time it takes no "15m", which a rerun would read otherwise.
  bool TakeTime(const std::string& text) {
    absl::Time time;
    if (text.find('\0') != std::string::npos ||
        !absl::ParseTime(absl::RFC3339_full, text, &time, nullptr)) {
      return RefuseValue();
    }
    record_.writer_time_unix_nanos = absl::ToUnixNanos(time);
    return absl::FromUnixNanos(*record_.writer_time_unix_nanos) == time ||
           Refuse(R"("writer_time" must be in whole nanoseconds, and in the )"
                  "years 1678 to 2261");
  }

  bool TakeOther() { return (InObject() && part_ >= kLsn) || RefuseValue(); }

  bool RefuseValue() {
    if (place_ == Place::kOutside) return Refuse("it is not a JSON object");
    if (place_ == Place::kHeaderList || part_ == kHeaders) {
      return Refuse(R"("headers" must be like [{"name":"a","value":"b"}] or )"
                    R"({"a":"b"})");
    }
    std::string_view kind = "a string";
    if (part_ == kWriterTime) kind = R"(like "2026-01-31T15:04:05Z")";
    if (part_ == kHasNulls) kind = "true or false";
    if (part_ >= kLsn) kind = "a string or a number";
    return Refuse(absl::StrFormat("%s must be %s", Quote(name_), kind));
  }

  bool Refuse(std::string problem) {
    problem_ = std::move(problem);
    return false;
  }

  Record record_;
  std::string problem_;
  Place place_ = Place::kOutside;
  std::bitset<kParts> seen_;
  // Of the field whose value is next.
  std::string name_;
  Part part_ = kParts;
  bool is_base64_ = false;
};

}  // namespace

bool IsBlankJsonLine(std::string_view line) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (line.starts_with(kByteOrderMark))
    line.remove_prefix(kByteOrderMark.size());
  return line.find_first_not_of(" \t\r") == std::string_view::npos;
}

absl::StatusOr<Record> ParseJsonRecord(std::string_view json) {
  // The library would take it for the end.
  if (json.find('\0') != std::string_view::npos) {
    return BadUsage("it has a NUL byte, as UTF-16 does; JSON must be UTF-8");
  }
  RecordBuilder builder;
  nlohmann::json::sax_parse(json, &builder);
  return std::move(builder).Finish();
}

}  // namespace firmlog::cli
