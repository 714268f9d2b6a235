// Reads the settings from the flags, the environment and the config file, and
// describes them.

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/cpus.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/daemon/config_file.h"
#include "server/daemon/environment.h"
#include "server/daemon/group_settings.h"
#include "server/daemon/history_settings.h"
#include "server/daemon/kafka_settings.h"
#include "server/daemon/typed_path.h"
#include "server/security/typed_lines.h"

namespace firmlog::server {
namespace {

using absl::InvalidArgumentError;

std::array<std::span<const Setting>, 4> SettingTables() {
  return {CommonSettings(), HistorySettings(), KafkaSettings(),
          GroupSettings()};
}

const Setting* FindSetting(std::string_view name) {
  for (const auto table : SettingTables()) {
    const auto found = std::ranges::find(table, name, &Setting::name);
    if (found != table.end()) return &*found;
  }
  return nullptr;
}

// Names the setting that `typed` is, but for its case and punctuation.
std::string HintFor(const std::string& typed, const char* prefix) {
  const auto is_punctuation = [](char c) { return !absl::ascii_isalnum(c); };
  std::string dashed = absl::AsciiStrToLower(typed);
  std::ranges::replace_if(dashed, is_punctuation, '-');
  const std::string name =
      absl::StrJoin(absl::StrSplit(dashed, '-', absl::SkipEmpty()), "-");
  if (FindSetting(name) != nullptr) {
    return absl::StrFormat("; write %s%s", prefix, name);
  }
  return security::HasTypography(typed) ? "; write plain dashes and quotes"
                                        : "";
}

bool NamesAPath(const Setting& setting, const std::string& value) {
  if (setting.placeholder == "PATH")
    return !absl::EqualsIgnoreCase(value, "off");
  return setting.placeholder == "DIR" || setting.placeholder == "FILE";
}

absl::Status Apply(const Assignment& assignment, Settings& settings) {
  const Setting* const setting = FindSetting(assignment.name);
  absl::Status status;
  if (setting == nullptr) {
    status = InvalidArgumentError("there is no such setting" +
                                  HintFor(assignment.name, ""));
  } else if (assignment.value.empty()) {
    status = InvalidArgumentError("the value is empty");
  } else if (NamesAPath(*setting, assignment.value)) {
    status = CheckTypedPath(assignment.value, !assignment.bare);
  }
  if (status.ok()) status = setting->set(assignment.value, settings);
  settings.given[assignment.name] = assignment.value;
  if (status.ok()) return status;
  return InvalidArgumentError(
      absl::StrFormat("%s: %s", assignment.origin, status.message()));
}

// Takes "--name=value" or "--name value" off the front of `arguments`.
absl::StatusOr<Assignment> TakeFlag(std::span<char* const>& arguments) {
  const auto take = [&arguments] {
    return std::string(std::exchange(arguments, arguments.subspan(1)).front());
  };
  const std::string argument = take();
  const size_t equals = argument.find('=');
  const std::string flag = argument.substr(0, equals);
  if (!argument.starts_with('-')) {
    return InvalidArgumentError("unexpected argument " + Quote(argument) +
                                HintFor(flag, "--"));
  }
  const std::string name = flag.starts_with("--") ? flag.substr(2) : "";
  if (name != "config" && FindSetting(name) == nullptr) {
    return InvalidArgumentError("unknown flag " + Quote(flag) +
                                HintFor(flag, "--"));
  }
  if (equals != std::string::npos)
    return Assignment{name, argument.substr(equals + 1), flag};
  if (name != "config" && FindSetting(name)->placeholder.empty()) {
    return Assignment{name, "true", flag};
  }
  if (arguments.empty() || std::string_view(arguments[0]).starts_with("--")) {
    return InvalidArgumentError(flag + " needs a value");
  }
  return Assignment{name, take(), flag};
}

absl::Status CheckRepetition(const Assignment& flag,
                             const std::vector<Assignment>& earlier,
                             Settings& settings) {
  if (std::ranges::none_of(earlier, [&flag](const Assignment& each) {
        return each.name == flag.name && each.value != flag.value;
      })) {
    return absl::OkStatus();
  }
  const std::string problem = flag.origin + " is given twice";
  if (flag.name == "config" || flag.name == "access" ||
      flag.name == "tls-client-ca") {
    return InvalidArgumentError(problem + ", and takes one file: join them");
  }
  settings.doubts.push_back(problem + ", and only the last counts");
  return absl::OkStatus();
}

absl::Status ApplyAll(const std::vector<Assignment>& flags,
                      Settings& settings) {
  std::vector<Assignment> overrides = AssignmentsInEnvironment();
  overrides.insert(overrides.end(), flags.begin(), flags.end());
  for (const Assignment& each : overrides) {
    if (each.name == "config") settings.given["config"] = each.value;
  }
  std::erase_if(overrides, [](auto& each) { return each.name == "config"; });

  std::vector<Assignment> assignments;
  if (settings.given.contains("config")) {
    FIRMLOG_RETURN_IF_ERROR(CheckTypedPath(settings.given["config"], true));
    FIRMLOG_ASSIGN_OR_RETURN(assignments,
                             ReadConfigFile(settings.given["config"]));
  }
  assignments.insert(assignments.end(), overrides.begin(), overrides.end());
  for (const Assignment& each : assignments)
    FIRMLOG_RETURN_IF_ERROR(Apply(each, settings));
  // Polling would use up the quota, and then every thread waits for the next.
  if (!settings.given.contains("spin") && CpuQuota() < 2)
    settings.engine.spin = {};
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Settings> ParseSettings(std::span<char* const> arguments) {
  using enum Settings::Action;
  std::vector<Assignment> flags;
  Settings settings;
  while (!arguments.empty()) {
    const std::string_view next = arguments.front();
    if (next == "--help" || next == "-h") return Settings{.action = kShowHelp};
    if (next == "--version") return Settings{.action = kShowVersion};
    if (next == "--check-config" || next == "--check-health") {
      settings.action = next == "--check-config" ? kCheck : kCheckHealth;
      arguments = arguments.subspan(1);
      continue;
    }
    FIRMLOG_ASSIGN_OR_RETURN(Assignment flag, TakeFlag(arguments));
    FIRMLOG_RETURN_IF_ERROR(CheckRepetition(flag, flags, settings));
    flags.push_back(std::move(flag));
  }
  FIRMLOG_RETURN_IF_ERROR(ApplyAll(flags, settings));
  // It may not have the flags that the daemon has.
  if (settings.action == kCheckHealth) return settings;
  if (settings.engine.data_dir.empty())
    return InvalidArgumentError("--data DIR is required");
  if (!settings.listen && !settings.socket) {
    return InvalidArgumentError("--listen and --socket cannot both be off");
  }
  settings.security.serves_tcp = settings.listen || settings.kafka_listen;
  settings.security.serves_socket = settings.socket.has_value();
  settings.security.socket_has_group = settings.socket_group.has_value();
  FIRMLOG_RETURN_IF_ERROR(SettleGroupSettings(settings));
  FIRMLOG_RETURN_IF_ERROR(SettleHistorySettings(settings));
  FIRMLOG_RETURN_IF_ERROR(CheckKafkaSettings(settings));
  return settings;
}

std::string HelpText() {
  std::string text =
      "Usage: firmlogd --data DIR [FLAG]...\n\n"
      "Serves durable, ordered logs over gRPC, a shared-memory ring and\n"
      "Kafka's protocol.\n\n";
  const auto add = [&text](const std::string& flag, const char* help) {
    const std::string indent = "\n" + std::string(23, ' ');
    absl::StrAppendFormat(&text, "  %-20s%s%s\n", flag,
                          flag.size() > 20 ? indent : " ",
                          absl::StrReplaceAll(help, {{"\n", indent}}));
  };
  for (const auto table : SettingTables()) {
    for (const Setting& setting : table) {
      add(absl::StrFormat("--%s %s", setting.name, setting.placeholder),
          setting.help);
    }
    text += "\n";
  }
  add("--config FILE",
      "Read the settings above from lines such as\n"
      "\"journal-size = 1GiB\". Flags override the file.");
  add("--check-config",
      "Check the settings, show what they come to, and exit.");
  add("--check-health", "Exit with 0 if the daemon on the socket is ready.");
  add("-h, --help", "Show this.");
  add("--version", "Show the version.");
  return text +
         "\nEach setting is also a variable, such as "
         "FIRMLOGD_JOURNAL_SIZE=1GiB or\n"
         "FIRMLOGD_INSECURE=true. It overrides the file, and a flag "
         "overrides it.\n"
         "\nSIGTERM and SIGINT stop it cleanly. SIGHUP reloads the access file "
         "and the\n"
         "certificates, and names the settings that need a restart.\n"
         "Exit status: 0 stopped, 1 failed, 2 bad usage, 3 the store is "
         "damaged.\n";
}

}  // namespace firmlog::server
