#include "client/cli/globals.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "client/cli/values.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

constexpr size_t kMaxTokenFileBytes = 4096;

std::string OrVariable(const std::string& given, const char* variable) {
  const char* const value = std::getenv(variable);
  return given.empty() && value != nullptr ? value : given;
}

std::optional<TlsOptions> TlsOf(const Globals& globals) {
  const TlsOptions& given = globals.tls_files;
  TlsOptions tls{OrVariable(given.ca_file, "FIRMLOG_TLS_CA"),
                 OrVariable(given.cert_file, "FIRMLOG_TLS_CERT"),
                 OrVariable(given.key_file, "FIRMLOG_TLS_KEY"),
                 given.server_name};
  if (!globals.tls &&
      (tls.ca_file + tls.cert_file + tls.key_file + tls.server_name).empty()) {
    return std::nullopt;
  }
  return tls;
}

// No option takes the token itself, since any user can see a command line. Nor
// do errors quote the path, which may be a token given by mistake.
absl::StatusOr<std::string> TokenOf(const Globals& globals) {
  if (globals.token_file.empty()) return OrVariable("", "FIRMLOG_TOKEN");
  std::ifstream file(globals.token_file);
  std::string text(kMaxTokenFileBytes + 1, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (!file.is_open() || file.bad()) {
    return BadUsage("--token-file: " + std::generic_category().message(errno));
  }
  if (text.size() > kMaxTokenFileBytes) {
    return BadUsage("--token-file: the file is over the limit of 4KiB");
  }
  std::string token(
      absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
  if (token.empty()) return BadUsage("--token-file: the file is empty");
  return token;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Client>> Connect(const Globals& globals,
                                                ClientOptions options) {
  // Enough for a daemon that a script started on the line before.
  constexpr std::chrono::nanoseconds kConnectWait = std::chrono::seconds(1);
  options.timeout = globals.timeout;
  options.connect_wait = std::min(globals.timeout, kConnectWait);
  options.tls = TlsOf(globals);
  FIRMLOG_ASSIGN_OR_RETURN(options.token, TokenOf(globals));
  return Client::Connect(globals.server, options);
}

}  // namespace firmlog::cli
