#include "server/security/security.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <system_error>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::security {
namespace {

constexpr std::chrono::milliseconds kLookInterval{500};
constexpr off_t kMaxWatchedFileBytes = off_t{1} << 20;

absl::StatusOr<std::string> ReadWatchedFile(const std::string& path) {
  if (path.empty()) return "";
  // The path may be a key that was pasted in its place.
  if (path.find("-----BEGIN") != std::string::npos) {
    return absl::InvalidArgumentError(
        "a TLS setting takes a file's path, and not its text");
  }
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
  if (options.public_metrics || options.insecure) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "the metrics have no TLS or authentication, and " + std::string(address) +
      " is not a loopback address; --public-metrics serves them anyway");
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
    const char* const trace = std::getenv("GRPC_TRACE");
    if (trace != nullptr && *trace != '\0') {
      return absl::InvalidArgumentError(
          "GRPC_TRACE is set, and would make gRPC log clients' tokens");
    }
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
  return files.seen.ok() ? (this->*files.apply)(*files.seen)
                         : files.seen.status();
}

absl::Status Security::ApplyTls(const Texts& texts) {
  FIRMLOG_RETURN_IF_ERROR(tls_.Set({options_.tls_cert, texts[0]},
                                   {options_.tls_key, texts[1]},
                                   {options_.tls_client_ca, texts[2]}));
  (tls_.expired() ? warn_ : inform_)(absl::StrFormat(
      "loaded the certificate %s, which %s at %s", Quote(options_.tls_cert),
      tls_.expired() ? "expired" : "expires", tls_.expiry()));
  if (HasModeBit(options_.tls_key, S_IROTH))
    warn_("every user may read the key " + Quote(options_.tls_key));
  return absl::OkStatus();
}

absl::Status Security::ApplyRules(const Texts& texts) {
  absl::StatusOr<Rules> rules = ParseRules(texts[0]);
  if (!rules.ok()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s, %s", Quote(options_.access), rules.status().message()));
  }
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
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any pause;
  while (!pause.wait_for(lock, stop, kLookInterval,
                         [&stop] { return stop.stop_requested(); })) {
    for (Watched& files : watched_) {
      // Files that are still changing may be half written.
      const auto before =
          std::exchange(files.seen, ReadWatchedFiles(files.paths));
      if (files.seen != before || files.seen == files.tried) continue;
      if (const absl::Status status = Apply(files); !status.ok()) {
        warn_(std::string(status.message()) + "; keeping what was loaded");
      }
    }
    if (const Guard::Denials denied = guard_.TakeDenials(); denied.count > 0) {
      warn_(absl::StrFormat("requests denied: %d; the last: %s", denied.count,
                            denied.last));
    }
  }
}

}  // namespace firmlog::security
