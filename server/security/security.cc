#include "server/security/security.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <climits>
#include <condition_variable>
#include <system_error>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "pmem/unique_fd.h"

namespace firmlog::security {
namespace {

constexpr std::chrono::milliseconds kLookInterval{500};
// A certificate may become valid, or a user be added, with no change to a file.
constexpr int kLooksPerRetry = 10;
constexpr off_t kMaxWatchedFileBytes = off_t{1} << 20;

absl::StatusOr<std::string> ReadWatchedFile(const std::string& path) {
  if (path.empty()) return "";
  const auto fail = [&path](const std::string& problem) {
    return absl::InvalidArgumentError(
        absl::StrFormat("cannot read %s: %s", Quote(path), problem));
  };
  const pmem::UniqueFd file(
      open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info = {};
  if (!file.valid() || fstat(file.get(), &info) != 0)
    return fail(std::generic_category().message(errno));
  if (!S_ISREG(info.st_mode)) return fail("it is not a regular file");
  if (info.st_size > kMaxWatchedFileBytes)
    return fail("it is over the limit of 1MiB");
  std::string text(info.st_size, '\0');
  const ssize_t size = read(file.get(), text.data(), text.size());
  if (size < 0) return fail(std::generic_category().message(errno));
  if (size != info.st_size) return fail("it changed while it was read");
  return text;
}

absl::StatusOr<std::vector<std::string>> ReadWatchedFiles(
    const std::vector<std::string>& paths) {
  std::vector<std::string> texts;
  for (const std::string& path : paths) {
    FIRMLOG_ASSIGN_OR_RETURN(texts.emplace_back(), ReadWatchedFile(path));
  }
  return texts;
}

bool HasModeBit(const std::string& path, mode_t bit) {
  struct stat info = {};
  return stat(path.c_str(), &info) == 0 && (info.st_mode & bit) != 0;
}

// What makes the rules, or some of them, useless with these options; or empty.
std::string ObstacleTo(const Rules& rules, const Options& options) {
  bool admits = false;
  int certificate_line = INT_MAX;
  for (const auto& [identity, grants] : rules) {
    if (identity.starts_with("cert:")) {
      certificate_line = std::min(certificate_line, grants.front().line);
      admits |= options.serves_tcp;
    } else {
      admits |= options.serves_socket || !identity.starts_with("user:");
    }
  }
  if (certificate_line != INT_MAX && options.tls_client_ca.empty()) {
    return absl::StrFormat(
        "line %d: cert: matches nobody without --tls-client-ca",
        certificate_line);
  }
  if (admits) return "";
  return rules.empty() ? "it has no rules, and so admits nobody"
                       : "it admits nobody: user: applies only to --socket, "
                         "and cert: only to --listen";
}

// The first that is for a user whom a socket of mode 0600 keeps out; or 0.
int LineOfAnotherUser(const Rules& rules) {
  int first = 0;
  for (const auto& [identity, grants] : rules) {
    if (identity.starts_with("user:") && identity != UserIdentity(0) &&
        identity != UserIdentity(geteuid()) &&
        (first == 0 || grants.front().line < first)) {
      first = grants.front().line;
    }
  }
  return first;
}

}  // namespace

absl::Status CheckExposure(const Options& options, std::string_view address,
                           const Notify& warn) {
  const bool tls = !options.tls_cert.empty();
  const bool authenticates = options.authenticates();
  if (tls && authenticates) return absl::OkStatus();
  if (options.insecure) {
    warn(authenticates ? "tokens and records reach " + std::string(address) +
                             " unencrypted"
                       : "whoever can reach " + std::string(address) +
                             " may read, change and delete every log");
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrFormat(
      "%s is not a loopback address, so it needs %s%s%s; --insecure serves it "
      "anyway",
      std::string(address), tls ? "" : "TLS (--tls-cert and --tls-key)",
      tls || authenticates ? "" : " and ",
      authenticates ? "" : "authentication (--tls-client-ca or --access)"));
}

absl::Status CheckMetricsExposure(const Options& options,
                                  std::string_view address) {
  if (options.public_metrics || options.public_probes || options.insecure)
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      "the metrics have no TLS or authentication, and " + std::string(address) +
      " is not a loopback address; --public-metrics serves them anyway, and "
      "--public-probes does so without names");
}

absl::StatusOr<std::unique_ptr<Security>> Security::Start(Options options,
                                                          Notify inform,
                                                          Notify warn) {
  std::unique_ptr<Security> security(
      new Security(std::move(options), std::move(inform), std::move(warn)));
  FIRMLOG_RETURN_IF_ERROR(security->Load());
  if (!security->watched_.empty()) {
    security->thread_ =
        std::jthread(std::bind_front(&Security::Watch, security.get()));
  }
  return security;
}

Security::Security(Options options, Notify inform, Notify warn)
    : options_(std::move(options)),
      inform_(std::move(inform)),
      warn_(std::move(warn)) {}

absl::Status Security::Load() {
  if (options_.tls_cert.empty() != options_.tls_key.empty()) {
    return absl::InvalidArgumentError(
        "--tls-cert and --tls-key must be given together");
  }
  if (!options_.tls_cert.empty()) {
    watched_.push_back(
        {{options_.tls_cert, options_.tls_key, options_.tls_client_ca},
         &Security::ApplyTls});
  } else if (!options_.tls_client_ca.empty()) {
    return absl::InvalidArgumentError(
        "--tls-client-ca needs --tls-cert and --tls-key");
  }
  if (!options_.access.empty()) {
    watched_.push_back({{options_.access}, &Security::ApplyRules});
  }
  for (Watched& files : watched_) {
    files.seen = ReadWatchedFiles(files.paths);
    FIRMLOG_RETURN_IF_ERROR(Apply(files));
  }
  return absl::OkStatus();
}

absl::Status Security::Apply(Watched& files) {
  files.tried = files.seen;
  files.outcome =
      files.seen.ok() ? (this->*files.apply)(*files.seen) : files.seen.status();
  return files.outcome;
}

void Security::WarnOfKeeping(const absl::Status& problem) const {
  warn_(std::string(problem.message()) + "; keeping what was loaded");
}

void Security::Reload() {
  const std::lock_guard lock(mutex_);
  if (watched_.empty())
    inform_("there is no access file or certificate to load");
  for (Watched& files : watched_) {
    files.seen = ReadWatchedFiles(files.paths);
    if (!Apply(files).ok()) WarnOfKeeping(files.outcome);
  }
}

absl::Status Security::ApplyTls(const Texts& texts) {
  FIRMLOG_RETURN_IF_ERROR(tls_.Set({options_.tls_cert, texts[0]},
                                   {options_.tls_key, texts[1]},
                                   {options_.tls_client_ca, texts[2]}));
  inform_(absl::StrFormat("loaded the certificate %s, which expires at %s",
                          Quote(options_.tls_cert), tls_.expiry()));
  if (HasModeBit(options_.tls_key, S_IROTH))
    warn_("every user may read the key " + Quote(options_.tls_key));
  return absl::OkStatus();
}

absl::Status Security::ApplyRules(const Texts& texts) {
  const std::string file = Quote(options_.access) + ", ";
  std::vector<std::string> doubts;
  absl::StatusOr<Rules> rules = ParseRules(texts[0], &doubts);
  if (!rules.ok()) {
    return absl::InvalidArgumentError(file +
                                      std::string(rules.status().message()));
  }
  if (std::string obstacle = ObstacleTo(*rules, options_); !obstacle.empty()) {
    // Once it runs, taking rights away must work whatever is left.
    if (!guard_.restricts()) return absl::InvalidArgumentError(file + obstacle);
    doubts.push_back(std::move(obstacle));
  }
  if (const int line = LineOfAnotherUser(*rules);
      line != 0 && !options_.socket_has_group) {
    doubts.push_back(absl::StrFormat(
        "line %d: that user cannot get in without --socket-group", line));
  }
  for (const std::string& doubt : doubts) warn_(file + doubt);
  const size_t count = rules->size();
  guard_.SetRules(*std::move(rules));
  inform_(absl::StrFormat("loaded the access file %s, identities: %d",
                          Quote(options_.access), count));
  if (HasModeBit(options_.access, S_IWOTH))
    warn_("every user may change " + Quote(options_.access));
  return absl::OkStatus();
}

void Security::Watch(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "security");
  std::unique_lock lock(mutex_);
  std::condition_variable_any pause;
  const auto stopped = [&stop] { return stop.stop_requested(); };
  for (uint64_t look = 1; !pause.wait_for(lock, stop, kLookInterval, stopped);
       ++look) {
    for (Watched& files : watched_) {
      // Files that are still changing may be half written.
      const auto before =
          std::exchange(files.seen, ReadWatchedFiles(files.paths));
      if (files.seen != before) continue;
      const bool changed = files.seen != files.tried;
      const bool retry = !files.outcome.ok() && look % kLooksPerRetry == 0;
      if ((changed || retry) && !Apply(files).ok() && changed) {
        WarnOfKeeping(files.outcome);
      }
    }
    if (const Guard::Denials denied = guard_.TakeDenials(); denied.count > 0) {
      warn_(absl::StrFormat("requests denied: %d; the last: %s", denied.count,
                            denied.last));
    }
  }
}

}  // namespace firmlog::security
