#include "server/daemon/settings.h"

#include <grp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"
#include "server/daemon/config_file.h"
#include "server/daemon/group_settings.h"
#include "server/daemon/typed_path.h"
#include "server/engine/store/store_files.h"
#include "server/security/typed_lines.h"

namespace firmlog::server {
namespace {

using absl::InvalidArgumentError;

bool IsOff(const std::string& value) {
  return absl::EqualsIgnoreCase(value, "off");
}

absl::StatusOr<std::optional<HostPort>> ParseAddressOrOff(
    const std::string& value) {
  if (IsOff(value)) return std::nullopt;
  const absl::StatusOr<HostPort> address = ParseHostPort(value);
  if (address.ok()) return *address;
  return InvalidArgumentError(
      absl::StrFormat("%s, nor off", address.status().message()));
}

absl::Status SetData(const std::string& value, Settings& settings) {
  settings.engine.data_dir = value;
  return absl::OkStatus();
}

absl::Status SetJournal(const std::string& value, Settings& settings) {
  settings.engine.journal_dir = value;
  return absl::OkStatus();
}

absl::Status SetJournalSize(const std::string& value, Settings& settings) {
  FIRMLOG_ASSIGN_OR_RETURN(settings.engine.journal_bytes, ParseSize(value));
  return engine::GeometryFor(*settings.engine.journal_bytes).status();
}

absl::Status SetNewStore(const std::string& value, Settings& settings) {
  settings.new_store_needs_mark = value == "marked";
  if (value == "auto" || value == "marked") return absl::OkStatus();
  return InvalidArgumentError(Quote(value) + " is not auto or marked");
}

absl::Status SetMedium(const std::string& value, Settings& settings) {
  using enum pmem::MediumKind;
  for (const auto& [name, kind] :
       {std::pair("auto", kAuto), std::pair("dax", kDax),
        std::pair("block", kBlock), std::pair("emulated", kEmulated)}) {
    if (value == name) {
      settings.medium = kind;
      return absl::OkStatus();
    }
  }
  return InvalidArgumentError(Quote(value) +
                              " is not auto, dax, block or emulated");
}

absl::Status SetListen(const std::string& value, Settings& settings) {
  FIRMLOG_ASSIGN_OR_RETURN(settings.listen, ParseAddressOrOff(value));
  return absl::OkStatus();
}

absl::Status SetMetrics(const std::string& value, Settings& settings) {
  settings.metrics_named = true;
  FIRMLOG_ASSIGN_OR_RETURN(settings.metrics, ParseAddressOrOff(value));
  if (!settings.metrics ||
      settings.metrics->host.find(':') == std::string::npos) {
    return absl::OkStatus();
  }
  return InvalidArgumentError("the metrics are served on IPv4 only");
}

template <std::string security::Options::* kPath>
absl::Status SetSecurityFile(const std::string& value, Settings& settings) {
  settings.security.*kPath = value;
  return absl::OkStatus();
}

absl::Status SetSocket(const std::string& value, Settings& settings) {
  settings.socket.reset();
  if (IsOff(value)) return absl::OkStatus();
  settings.socket = value;
  return CheckSocketPath(value);
}

absl::Status SetSocketGroup(const std::string& value, Settings& settings) {
  gid_t id = 0;
  if (const group* const named = getgrnam(value.c_str())) {
    id = named->gr_gid;
  } else if (!absl::SimpleAtoi(value, &id)) {
    return InvalidArgumentError("there is no group " + Quote(value));
  }
  if (geteuid() != 0 && id != getegid() && group_member(id) == 0) {
    return InvalidArgumentError("this user is not in the group " +
                                Quote(value));
  }
  settings.socket_group = id;
  return absl::OkStatus();
}

absl::Status SetSpin(const std::string& value, Settings& settings) {
  FIRMLOG_ASSIGN_OR_RETURN(settings.engine.spin, ParseDuration(value));
  if (settings.engine.spin <= std::chrono::seconds(1)) return absl::OkStatus();
  return InvalidArgumentError(
      Quote(value) + " is over the limit of 1s; latency-cpu spins for ever");
}

absl::Status SetLatencyCpu(const std::string& value, Settings& settings) {
  // The kernel lets a thread move to any CPU of its cpuset, isolated ones too,
  // so the only way to know is to try.
  uint32_t cpu = 0;
  cpu_set_t before;
  cpu_set_t wanted;
  CPU_ZERO(&wanted);
  if (absl::SimpleAtoi(value, &cpu)) CPU_SET(cpu, &wanted);
  if (sched_getaffinity(0, sizeof(before), &before) != 0 ||
      sched_setaffinity(0, sizeof(wanted), &wanted) != 0) {
    return InvalidArgumentError(
        Quote(value) + " is not the number of a CPU that this process may use");
  }
  sched_setaffinity(0, sizeof(before), &before);
  settings.engine.latency_cpu = static_cast<int>(cpu);
  return absl::OkStatus();
}

template <bool security::Options::* kSwitch>
absl::Status SetSecuritySwitch(const std::string& value, Settings& settings) {
  FIRMLOG_ASSIGN_OR_RETURN(settings.security.*kSwitch, ParseSwitch(value));
  return absl::OkStatus();
}

absl::Status SetScrubEvery(const std::string& value, Settings& settings) {
  settings.engine.scrub.interval = {};
  if (IsOff(value)) return absl::OkStatus();
  FIRMLOG_ASSIGN_OR_RETURN(const auto interval, ParseDuration(value));
  if (interval < std::chrono::seconds(1)) {
    return InvalidArgumentError(Quote(value) +
                                " is neither off nor at least 1s");
  }
  settings.engine.scrub.interval =
      std::chrono::floor<std::chrono::seconds>(interval);
  return absl::OkStatus();
}

absl::Status SetScrubRate(const std::string& value, Settings& settings) {
  FIRMLOG_ASSIGN_OR_RETURN(const uint64_t rate, ParseSize(value));
  if (rate < (64U << 10) || rate > (1U << 30)) {
    return InvalidArgumentError(Quote(value) + " is not from 64KiB to 1GiB");
  }
  settings.engine.scrub.bytes_per_second = rate;
  return absl::OkStatus();
}

template <uint64_t engine::StateLimits::* kLimit, uint64_t kMost>
absl::Status SetLimit(const std::string& value, Settings& settings) {
  uint64_t& limit = settings.engine.limits.*kLimit;
  if (absl::SimpleAtoi(value, &limit) && limit >= 1 && limit <= kMost) {
    return absl::OkStatus();
  }
  return InvalidArgumentError(absl::StrFormat(
      "%s is not a number from 1 to %d, in plain digits", Quote(value), kMost));
}

constexpr auto kSettings = std::to_array<Setting>({
    {"data", "DIR", SetData,
     "Where the store is, or is to be created. Required."},
    {"journal", "DIR", SetJournal,
     "Where the journal is; put it on the fastest medium.\n"
     "Default: journal, in the data directory."},
    {"journal-size", "SIZE", SetJournalSize,
     "The size of a new store's journal. Default: 256MiB."},
    {"new-store", "WHEN", SetNewStore,
     "auto      create the store if it is missing (the default)\n"
     "marked    only if the data directory has a file new-store"},
    {"medium", "KIND", SetMedium,
     "auto      dax if possible, else block (the default)\n"
     "dax       persistent memory\n"
     "block     any disk\n"
     "emulated  dax's code on any file: NOT power-safe"},
    {"listen", "HOST:PORT", SetListen,
     "The TCP address for gRPC, or off. Port 0 takes any free\n"
     "one. Default: 127.0.0.1:7420."},
    {"socket", "PATH", SetSocket,
     "The Unix socket for ring: and unix: clients, or off.\n"
     "Default: firmlog.sock in /run/firmlog for root, else in\n"
     "$XDG_RUNTIME_DIR/firmlog, else in /tmp/firmlog-UID."},
    {"socket-group", "GROUP", SetSocketGroup,
     "The group that may use the socket and, if nobody is\n"
     "authenticated, TCP from this host. Default: none."},
    {"tls-cert", "FILE", SetSecurityFile<&security::Options::tls_cert>,
     "Serve TCP with TLS, using this PEM certificate chain."},
    {"tls-key", "FILE", SetSecurityFile<&security::Options::tls_key>,
     "Its private key."},
    {"tls-client-ca", "FILE",
     SetSecurityFile<&security::Options::tls_client_ca>,
     "Require client certificates from these authorities."},
    {"access", "FILE", SetSecurityFile<&security::Options::access>,
     "Who may read, append to and administer which logs.\n"
     "Default: whoever may open the socket may do anything.\n"
     "These four files are read again when they change."},
    {"insecure", "", SetSecuritySwitch<&security::Options::insecure>,
     "Listen beyond loopback without TLS and authentication."},
    {"metrics", "HOST:PORT", SetMetrics,
     "The HTTP address for Prometheus and for probes, or off.\n"
     "Default: 127.0.0.1:7421, if that is free."},
    {"public-metrics", "",
     SetSecuritySwitch<&security::Options::public_metrics>,
     "Show the names of logs and cursors to every scraper, and\n"
     "allow a metrics address beyond loopback."},
    {"max-logs", "N", SetLimit<&engine::StateLimits::logs, 100'000>,
     "The most logs in the store. Default: 10000."},
    {"max-keys", "N", SetLimit<&engine::StateLimits::keys, 500'000'000>,
     "The most indexed keys in it. Default: 50000000."},
    {"max-log-keys", "N",
     SetLimit<&engine::StateLimits::keys_per_log, 500'000'000>,
     "The most in one log. Default: 10000000."},
    {"max-producers", "N", SetLimit<&engine::StateLimits::producers, 1'000'000>,
     "The most named producers, and the most temporary ones.\n"
     "Default: 200000."},
    {"max-cursors", "N", SetLimit<&engine::StateLimits::cursors, 1'000'000>,
     "The most cursors. Default: 100000."},
    {"scrub-every", "TIME", SetScrubEvery,
     "How often to check the archive, or off. Default: 24h."},
    {"scrub-rate", "SIZE", SetScrubRate,
     "How much of it to check in a second. Default: 16MiB."},
    {"spin", "TIME", SetSpin,
     "How long to poll for work before sleeping. Default: 200us."},
    {"latency-cpu", "N", SetLatencyCpu,
     "Pin the sequencer to this CPU, and never let it sleep."},
});

const Setting* FindSetting(std::string_view name) {
  for (const auto table :
       {std::span<const Setting>(kSettings), GroupSettings()}) {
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
  if (setting.placeholder == "PATH") return !IsOff(value);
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

}  // namespace

absl::StatusOr<bool> ParseSwitch(const std::string& value) {
  if (value == "true" || value == "false") return value == "true";
  return InvalidArgumentError(Quote(value) + " is not true or false");
}

absl::StatusOr<Settings> ParseSettings(std::span<char* const> arguments) {
  using enum Settings::Action;
  std::vector<Assignment> assignments;
  std::vector<Assignment> flags;
  Settings settings;
  while (!arguments.empty()) {
    const std::string_view next = arguments.front();
    if (next == "--help" || next == "-h") return Settings{.action = kShowHelp};
    if (next == "--version") return Settings{.action = kShowVersion};
    if (next == "--check-config") {
      settings.action = kCheck;
      arguments = arguments.subspan(1);
      continue;
    }
    FIRMLOG_ASSIGN_OR_RETURN(Assignment flag, TakeFlag(arguments));
    FIRMLOG_RETURN_IF_ERROR(CheckRepetition(flag, flags, settings));
    if (flag.name == "config") {
      FIRMLOG_RETURN_IF_ERROR(CheckTypedPath(flag.value, true));
      FIRMLOG_ASSIGN_OR_RETURN(assignments, ReadConfigFile(flag.value));
      settings.given["config"] = flag.value;
    }
    flags.push_back(std::move(flag));
  }
  std::erase_if(flags, [](const auto& flag) { return flag.name == "config"; });
  assignments.insert(assignments.end(), flags.begin(), flags.end());

  for (const Assignment& each : assignments)
    FIRMLOG_RETURN_IF_ERROR(Apply(each, settings));
  if (settings.engine.data_dir.empty())
    return InvalidArgumentError("--data DIR is required");
  if (!settings.listen && !settings.socket) {
    return InvalidArgumentError("--listen and --socket cannot both be off");
  }
  settings.security.serves_tcp = settings.listen.has_value();
  settings.security.serves_socket = settings.socket.has_value();
  settings.security.socket_has_group = settings.socket_group.has_value();
  FIRMLOG_RETURN_IF_ERROR(CheckGroupSettings(settings));
  return settings;
}

std::string HelpText() {
  std::string text =
      "Usage: firmlogd --data DIR [FLAG]...\n\n"
      "Serves durable, ordered logs over gRPC and a shared-memory ring.\n\n";
  const auto add = [&text](const std::string& flag, const char* help) {
    const std::string indent = "\n" + std::string(23, ' ');
    absl::StrAppendFormat(&text, "  %-20s%s%s\n", flag,
                          flag.size() > 20 ? indent : " ",
                          absl::StrReplaceAll(help, {{"\n", indent}}));
  };
  for (const auto table :
       {std::span<const Setting>(kSettings), GroupSettings()}) {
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
  add("-h, --help", "Show this.");
  add("--version", "Show the version.");
  return text +
         "\nSIGTERM and SIGINT stop it cleanly. SIGHUP reloads the access file "
         "and the\n"
         "certificates, and names the settings that need a restart.\n"
         "Exit status: 0 stopped, 1 failed, 2 bad usage, 3 the store is "
         "damaged.\n";
}

}  // namespace firmlog::server
