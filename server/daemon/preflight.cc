#include "server/daemon/preflight.h"

#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/cpus.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"
#include "server/daemon/open_files.h"
#include "server/daemon/resource_limits.h"
#include "server/daemon/store_checks.h"
#include "server/engine/store/store_files.h"
#include "server/engine/store/store_traits.h"
#include "server/security/security.h"

namespace firmlog::server {
namespace {

using NamedAddress = std::pair<const char*, HostPort>;

// Those without which a start fails.
std::vector<NamedAddress> NeededAddresses(const Settings& settings) {
  std::vector<NamedAddress> all;
  if (settings.listen) all.emplace_back("--listen", *settings.listen);
  if (settings.kafka_listen)
    all.emplace_back("--kafka-listen", *settings.kafka_listen);
  if (settings.group) {
    all.emplace_back("--peer-listen",
                     *ParseHostPort(settings.group->peer_listen));
  }
  if (settings.metrics && settings.metrics_named) {
    all.emplace_back("--metrics", *settings.metrics);
  }
  return all;
}

std::string ShowAddress(const std::optional<HostPort>& address) {
  return address ? FormatHostPort(*address) : "off";
}

absl::Status CheckAddressesDiffer(const Settings& settings) {
  const std::vector<NamedAddress> all = NeededAddresses(settings);
  for (size_t i = 0; i < all.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (!AddressesClash(all[i].second, all[j].second)) continue;
      return absl::InvalidArgumentError(
          absl::StrFormat("%s %s and %s %s cannot share a port", all[j].first,
                          ShowAddress(all[j].second), all[i].first,
                          ShowAddress(all[i].second)));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckCouldListen(const Settings& settings) {
  for (const NamedAddress& each : NeededAddresses(settings)) {
    FIRMLOG_RETURN_IF_ERROR(CheckCouldListenOnTcp(each.second));
  }
  if (!settings.socket || settings.socket->empty()) return absl::OkStatus();
  // The store makes its directory, and systemd the service's.
  const std::filesystem::path directory =
      Resolved(*settings.socket).parent_path();
  if (std::error_code ignored;
      !exists(directory, ignored) &&
      (directory == Resolved(settings.engine.data_dir) ||
       directory == "/run/firmlog")) {
    return absl::OkStatus();
  }
  return UnixListener::CheckCouldListen(*settings.socket);
}

std::string ShowPath(const std::string& path) {
  std::error_code ignored;
  return Quote(std::filesystem::absolute(path, ignored).native());
}

std::string ShowSocket(const std::optional<std::string>& path) {
  if (!path) return "off";
  return path->empty() ? "the default" : ShowPath(*path);
}

// Returns what a start would log.
absl::StatusOr<std::vector<std::string>> CheckSecurity(
    const Settings& settings) {
  std::vector<std::string> notes;
  const security::Notify note = [&notes](std::string_view text) {
    notes.emplace_back(text);
  };
  FIRMLOG_RETURN_IF_ERROR(
      security::Security::Start(settings.security, note, note).status());
  for (const auto& address : {settings.listen, settings.kafka_listen}) {
    if (!address || !IsBeyondLoopback(*address)) continue;
    FIRMLOG_RETURN_IF_ERROR(
        security::CheckExposure(settings.security, ShowAddress(address), note));
  }
  if (settings.metrics && IsBeyondLoopback(*settings.metrics)) {
    FIRMLOG_RETURN_IF_ERROR(security::CheckMetricsExposure(
        settings.security, ShowAddress(settings.metrics)));
  }
  return notes;
}

}  // namespace

absl::Status CheckCanWork(const Settings& settings) {
  FIRMLOG_RETURN_IF_ERROR(CheckRoomForConnections());
  FIRMLOG_RETURN_IF_ERROR(CheckAddressesDiffer(settings));
  FIRMLOG_RETURN_IF_ERROR(CheckDirectories(settings));
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto medium,
      pmem::OpenMedium(settings.medium, settings.engine.JournalDir()));
  FIRMLOG_ASSIGN_OR_RETURN(const engine::JournalGeometry journal,
                           engine::GeometryFor(JournalBytesOf(settings)));
  return FitResourceLimits(journal, medium->traits().byte_addressable(),
                           settings.group.has_value());
}

absl::StatusOr<std::string> CheckConfig(const Settings& settings) {
  const engine::Options& store = settings.engine;
  FIRMLOG_RETURN_IF_ERROR(CheckCanWork(settings));
  FIRMLOG_ASSIGN_OR_RETURN(const bool stored, HasStore(settings));
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto medium, pmem::OpenMedium(settings.medium, store.JournalDir()));
  FIRMLOG_ASSIGN_OR_RETURN(const auto notes, CheckSecurity(settings));
  FIRMLOG_RETURN_IF_ERROR(CheckCouldListen(settings));
  FIRMLOG_RETURN_IF_ERROR(CheckStoreWouldOpen(settings, *medium));
  const pmem::MediumTraits traits =
      engine::StoreTraits(*medium, store.data_dir);

  std::string report;
  const auto add = [&report](const char* name, const std::string& value) {
    absl::StrAppendFormat(&report, "%-14s%s\n", name, value);
  };
  add("data", ShowPath(store.data_dir) +
                  (stored ? ", with a store" : ", with no store"));
  add("journal", ShowPath(store.JournalDir()));
  if (store.journal_bytes || !stored) {
    add("journal-size",
        FormatSize(store.journal_bytes.value_or(engine::kDefaultJournalBytes)));
  }
  add("medium",
      std::string(traits.name) + ", which survives " +
          (traits.survives_power_loss ? "power loss" : "process crash"));
  add("listen", ShowAddress(settings.listen));
  if (settings.kafka_listen)
    add("kafka-listen", ShowAddress(settings.kafka_listen));
  add("socket", ShowSocket(settings.socket));
  add("metrics", ShowAddress(settings.metrics));
  if (const auto& group = settings.group) {
    add("group", group->group + ", as " + group->protocol.self.name);
    add("peer-listen", group->peer_listen);
  }
  add("cpus", absl::StrCat(UsableCpus()));
  add("spin", FormatDuration(store.spin));
  if (!traits.remark.empty()) add("remark", traits.remark);
  if (ArchiveDiskIsFull(settings)) {
    add("remark", "the disk is full: it would start, but refuse appends");
  }
  for (const std::string& doubt : settings.doubts) add("remark", doubt);
  for (const std::string& note : notes) add("security", note);
  return report;
}

}  // namespace firmlog::server
