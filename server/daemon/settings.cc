#include "server/daemon/settings.h"

#include <grp.h>
#include <sched.h>
#include <unistd.h>

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"
#include "server/engine/store/store_files.h"

namespace firmlog::server {
namespace {

using absl::InvalidArgumentError;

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
  FIRMLOG_ASSIGN_OR_RETURN(settings.medium, ParseMediumKind(value));
  return absl::OkStatus();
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
    {"public-probes", "", SetSecuritySwitch<&security::Options::public_probes>,
     "Allow such an address, but without --public-metrics show\n"
     "those names to nobody."},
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
    {"max-queues", "N", SetLimit<&engine::StateLimits::queues, 4'000>,
     "The most queues. Default: 1000."},
    {"max-client-rows", "N",
     SetLimit<&engine::StateLimits::client_rows, 20'000'000>,
     "The most rows that remember what clients have stored.\n"
     "Default: 2000000."},
    {"scrub-every", "TIME", SetScrubEvery,
     "How often to check the archive, or off. Default: 24h."},
    {"scrub-rate", "SIZE", SetScrubRate,
     "How much of it to check in a second. Default: 16MiB."},
    {"spin", "TIME", SetSpin,
     "How long to poll for work before sleeping. Default: 200us,\n"
     "or 0s under a cgroup's limit of less than 2 CPUs."},
    {"latency-cpu", "N", SetLatencyCpu,
     "Pin the sequencer to this CPU, and never let it sleep."},
});

}  // namespace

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

absl::StatusOr<bool> ParseSwitch(const std::string& value) {
  if (value == "true" || value == "false") return value == "true";
  return InvalidArgumentError(Quote(value) + " is not true or false");
}

std::span<const Setting> CommonSettings() { return kSettings; }

}  // namespace firmlog::server
