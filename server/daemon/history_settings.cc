#include "server/daemon/history_settings.h"

#include <array>
#include <chrono>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"
#include "server/s3/s3.h"

namespace firmlog::server {
namespace {

absl::StatusOr<std::chrono::seconds> ParseWholeSeconds(
    const std::string& value) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto time, ParseDuration(value));
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  if (seconds == time) return seconds;
  return absl::InvalidArgumentError(Quote(value) +
                                    " is not a whole number of seconds");
}

absl::Status SetCompress(const std::string& value, Settings& settings) {
  settings.engine.compress = absl::EqualsIgnoreCase(value, "on");
  if (settings.engine.compress || IsOff(value)) return absl::OkStatus();
  return absl::InvalidArgumentError(Quote(value) + " is not on or off");
}

absl::Status SetSealAfter(const std::string& value, Settings& settings) {
  settings.engine.seal_rules.clear();
  if (IsOff(value)) return absl::OkStatus();
  FIRMLOG_ASSIGN_OR_RETURN(const auto period, ParseWholeSeconds(value));
  settings.engine.seal_rules.push_back({period});
  if (period.count() > 0) return absl::OkStatus();
  return absl::InvalidArgumentError(Quote(value) +
                                    " is neither off nor at least 1s");
}

absl::Status SetTier(const std::string& value, Settings& settings) {
  FIRMLOG_ASSIGN_OR_RETURN(
      settings.engine.tier.url,
      IsOff(value) ? std::string() : s3::ParseTierUrl(value));
  return absl::OkStatus();
}

absl::Status SetTierEndpoint(const std::string& value, Settings& settings) {
  FIRMLOG_ASSIGN_OR_RETURN(settings.engine.tier.endpoint,
                           s3::ParseEndpoint(value));
  return absl::OkStatus();
}

template <std::chrono::seconds engine::TierOptions::* kTime>
absl::Status SetTierTime(const std::string& value, Settings& settings) {
  FIRMLOG_ASSIGN_OR_RETURN(settings.engine.tier.*kTime,
                           ParseWholeSeconds(value));
  return absl::OkStatus();
}

constexpr auto kHistorySettings = std::to_array<Setting>({
    {"compress", "on|off", SetCompress,
     "Whether to compress sealed files. Default: on."},
    {"seal-after", "TIME", SetSealAfter,
     "How often to seal each log's last file, or off for only at\n"
     "64MiB. Default: 10m if it has 1MiB, 24h if it has 16KiB."},
    {"tier", "URL", SetTier,
     "Upload sealed files to s3://BUCKET/PREFIX. Default: off."},
    {"tier-endpoint", "URL", SetTierEndpoint,
     "The S3 service. Default: $AWS_ENDPOINT_URL, else Amazon's."},
    {"tier-keep-local", "TIME", SetTierTime<&engine::TierOptions::keep_local>,
     "How long an uploaded file stays here too after its last\n"
     "record, while the disk has room. Default: 24h."},
    {"tier-delete-after", "TIME",
     SetTierTime<&engine::TierOptions::delete_after>,
     "How long an object outlives its records. Default: 1m."},
});

}  // namespace

std::span<const Setting> HistorySettings() { return kHistorySettings; }

absl::Status SettleHistorySettings(Settings& settings) {
  engine::Options& options = settings.engine;
  if (!settings.given.contains("compress")) options.compress = true;
  if (!settings.given.contains("seal-after"))
    options.seal_rules = engine::DefaultSealRules();
  engine::TierOptions& tier = options.tier;
  tier.connect = s3::Connect;
  if (tier.url.empty()) {
    for (const char* const name : {"tier-keep-local", "tier-delete-after"}) {
      if (settings.given.contains(name) && !settings.given.contains("tier")) {
        return absl::InvalidArgumentError(
            absl::StrFormat("--%s needs --tier", name));
      }
    }
    return absl::OkStatus();
  }
  if (tier.endpoint.has_value()) return absl::OkStatus();
  tier.endpoint = s3::EndpointFromEnvironment();
  if (!tier.endpoint.has_value()) {
    tier.endpoint = "";
    return absl::OkStatus();
  }
  const absl::Status status =
      SetTierEndpoint(std::string(*tier.endpoint), settings);
  return status.ok() ? status
                     : absl::InvalidArgumentError(absl::StrFormat(
                           "AWS_ENDPOINT_URL: %s", status.message()));
}

}  // namespace firmlog::server
