// firmlogd's command line and config file.

#ifndef FIRMLOG_SERVER_DAEMON_SETTINGS_H_
#define FIRMLOG_SERVER_DAEMON_SETTINGS_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "server/cluster/options.h"
#include "server/daemon/listeners.h"
#include "server/engine/base/options.h"
#include "server/security/options.h"

namespace firmlog::server {

struct Settings {
  enum class Action : uint8_t {
    kServe,
    kCheck,
    kCheckHealth,
    kShowHelp,
    kShowVersion
  };

  Action action = Action::kServe;
  engine::Options engine;
  // Absent on a single node.
  std::optional<cluster::Options> group;
  bool etcd_wants_tls = false;  // An endpoint was given with https://.
  std::string founder;          // The member that is to bootstrap, if named.
  security::Options security;
  pmem::MediumKind medium = pmem::MediumKind::kAuto;
  bool new_store_needs_mark = false;
  // Absent if it is off.
  std::optional<HostPort> listen = HostPort{"127.0.0.1", 7420};
  // Absent if it is off, and empty for the default.
  std::optional<std::string> socket = "";
  std::optional<gid_t> socket_group;
  // Absent if it is off. Unless it was named, it is done without if it is
  // taken.
  std::optional<HostPort> metrics = HostPort{"127.0.0.1", 7421};
  bool metrics_named = false;
  std::optional<HostPort> kafka_listen;  // Absent if it is off.
  std::string kafka_advertise;           // Empty for the default.
  int32_t kafka_auto_partitions = 0;

  // Each setting that was given, and "config", with the value that counts.
  std::map<std::string, std::string> given;
  // What was understood, but may not be what was meant.
  std::vector<std::string> doubts;
};

// A flag, a variable, and a key of the config file.
struct Setting {
  std::string_view name;
  // Empty for a switch, whose flag alone means "true".
  std::string_view placeholder;
  absl::Status (*set)(const std::string& value, Settings& settings);
  const char* help;
};

// All but those of history, of a group and of the Kafka port.
std::span<const Setting> CommonSettings();

bool IsOff(const std::string& value);
absl::StatusOr<std::optional<HostPort>> ParseAddressOrOff(
    const std::string& value);
// "true" or "false".
absl::StatusOr<bool> ParseSwitch(const std::string& value);

// `arguments` are those after the program's name. A flag overrides the
// environment, which overrides the config file. It also overrides, unless that
// would drop a file of settings or of rights, an earlier use of itself. Changes
// nothing on disk.
absl::StatusOr<Settings> ParseSettings(std::span<char* const> arguments);

std::string HelpText();

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_SETTINGS_H_
