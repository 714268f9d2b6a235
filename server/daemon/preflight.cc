#include "server/daemon/preflight.h"

#include <unistd.h>

#include <cerrno>
#include <optional>
#include <vector>

#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"
#include "server/engine/store_traits.h"
#include "server/security/security.h"

namespace firmlog::server {
namespace {

std::string NewStoreMark(const Settings& settings) {
  return settings.engine.data_dir + "/new-store";
}

absl::StatusOr<bool> PathExists(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) return true;
  if (errno == ENOENT) return false;
  return absl::ErrnoToStatus(errno, "cannot look for " + Quote(path));
}

// One whose creation or copying was cut short counts.
absl::StatusOr<bool> HasStore(const Settings& settings) {
  for (const char* name : {"/store", "/store.new", "/store.installing"}) {
    auto exists = PathExists(settings.engine.data_dir + name);
    if (!exists.ok() || *exists) return exists;
  }
  return false;
}

std::string ShowAddress(const std::optional<HostPort>& address) {
  if (!address) return "off";
  return address->host.find(':') == std::string::npos
             ? absl::StrFormat("%s:%d", address->host, address->port)
             : absl::StrFormat("[%s]:%d", address->host, address->port);
}

std::string ShowSocket(const std::optional<std::string>& path) {
  if (!path) return "off";
  return path->empty() ? "the default" : Quote(*path);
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
  if (settings.listen && IsBeyondLoopback(*settings.listen)) {
    FIRMLOG_RETURN_IF_ERROR(security::CheckExposure(
        settings.security, ShowAddress(settings.listen), note));
  }
  if (settings.metrics && IsBeyondLoopback(*settings.metrics)) {
    FIRMLOG_RETURN_IF_ERROR(security::CheckMetricsExposure(
        settings.security, ShowAddress(settings.metrics)));
  }
  return notes;
}

}  // namespace

absl::Status CheckStoreIsExpected(const Settings& settings) {
  if (!settings.new_store_needs_mark) return absl::OkStatus();
  FIRMLOG_ASSIGN_OR_RETURN(const bool stored, HasStore(settings));
  FIRMLOG_ASSIGN_OR_RETURN(const bool marked,
                           PathExists(NewStoreMark(settings)));
  if (stored || marked) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "there is no store in %s. Is its filesystem mounted? To have a new store "
      "made there, create the file %s",
      Quote(settings.engine.data_dir), Quote(NewStoreMark(settings))));
}

void SpendNewStoreMark(const Settings& settings) {
  if (settings.new_store_needs_mark && HasStore(settings).value_or(false)) {
    unlink(NewStoreMark(settings).c_str());
  }
}

absl::StatusOr<std::string> CheckConfig(const Settings& settings) {
  const engine::Options& store = settings.engine;
  FIRMLOG_RETURN_IF_ERROR(CheckStoreIsExpected(settings));
  FIRMLOG_ASSIGN_OR_RETURN(const bool stored, HasStore(settings));
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto medium, pmem::OpenMedium(settings.medium, store.JournalDir()));
  const pmem::MediumTraits traits =
      engine::StoreTraits(*medium, store.data_dir);

  std::string report;
  const auto add = [&report](const char* name, const std::string& value) {
    absl::StrAppendFormat(&report, "%-14s%s\n", name, value);
  };
  add("data",
      Quote(store.data_dir) + (stored ? ", with a store" : ", with no store"));
  add("journal", Quote(store.JournalDir()));
  if (store.journal_bytes || !stored) {
    add("journal-size",
        FormatSize(store.journal_bytes.value_or(engine::kDefaultJournalBytes)));
  }
  add("medium",
      std::string(traits.name) + ", which survives " +
          (traits.survives_power_loss ? "power loss" : "process crash"));
  add("listen", ShowAddress(settings.listen));
  add("socket", ShowSocket(settings.socket));
  add("metrics", ShowAddress(settings.metrics));
  if (const auto& group = settings.group) {
    add("group", group->group + ", as " + group->protocol.self.name);
    add("peer-listen", group->peer_listen);
  }
  if (!traits.remark.empty()) add("remark", traits.remark);
  FIRMLOG_ASSIGN_OR_RETURN(const auto notes, CheckSecurity(settings));
  for (const std::string& note : notes) add("security", note);
  return report;
}

}  // namespace firmlog::server
