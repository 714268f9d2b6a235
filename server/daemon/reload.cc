#include "server/daemon/reload.h"

#include <spdlog/spdlog.h>

#include <filesystem>
#include <set>
#include <string>
#include <system_error>

#include "absl/strings/str_join.h"
#include "firmlog/names.h"

namespace firmlog::server {
namespace {

std::set<std::string> ChangesBetween(const Settings& old, const Settings& now) {
  std::set<std::string> names;
  for (const auto& [name, value] : old.given) {
    const auto found = now.given.find(name);
    if (found == now.given.end() || found->second != value) names.insert(name);
  }
  for (const auto& [name, value] : now.given) {
    if (!old.given.contains(name)) names.insert(name);
  }
  if (old.group && now.group) {
    if (old.group->peer_tls != now.group->peer_tls) {
      names.insert("the files of peer-tls-*");
    }
    if (old.group->etcd_tls != now.group->etcd_tls) {
      names.insert("the files of etcd-tls-*");
    }
  }
  return names;
}

}  // namespace

void ReportChangedSettings(const Settings& running,
                           std::span<char* const> arguments) {
  // Opening a pipe again could wait for ever.
  for (const auto& [name, path] : running.given) {
    if (name != "config" && name.find("-tls-") == std::string::npos) continue;
    if (std::error_code ignored; std::filesystem::is_other(path, ignored)) {
      return spdlog::warn("{} is not a regular file, and is not read again",
                          Quote(path));
    }
  }
  const absl::StatusOr<Settings> now = ParseSettings(arguments);
  if (!now.ok()) {
    return spdlog::warn("the settings stay, and a restart would fail: {}",
                        std::string(now.status().message()));
  }
  const std::set<std::string> changes = ChangesBetween(running, *now);
  if (changes.empty()) return spdlog::info("the settings have not changed");
  spdlog::warn("these settings have changed, and need a restart: {}",
               absl::StrJoin(changes, ", "));
}

}  // namespace firmlog::server
