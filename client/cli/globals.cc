#include "client/cli/globals.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <future>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/output.h"
#include "client/cli/text.h"
#include "client/cli/values.h"
#include "firmlog/units.h"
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
  constexpr std::chrono::seconds kLongWait(2);
  options.timeout = globals.timeout;
  options.connect_wait = globals.timeout_given
                             ? globals.timeout
                             : std::min(globals.timeout, kConnectWait);
  options.tls = TlsOf(globals);
  FIRMLOG_ASSIGN_OR_RETURN(options.token, TokenOf(globals));
  if (options.connect_wait <= kLongWait) {
    return Client::Connect(globals.server, options);
  }
  auto client = std::async(std::launch::async, [&] {
    return Client::Connect(globals.server, options);
  });
  if (client.wait_for(kLongWait) != std::future_status::ready) {
    Say("no daemon has answered yet; waiting up to " +
        FormatDuration(globals.timeout));
  }
  return client.get();
}

std::string CommandLine(const Globals& globals, std::string_view command) {
  std::string line = "firmlog " + std::string(command);
  if (globals.tls) line += " --tls";
  for (const auto& [option, value] :
       {std::pair{"--server", globals.server},
        {"--tls-ca", globals.tls_files.ca_file},
        {"--tls-cert", globals.tls_files.cert_file},
        {"--tls-key", globals.tls_files.key_file},
        {"--tls-name", globals.tls_files.server_name},
        {"--token-file", globals.token_file}}) {
    if (!value.empty())
      absl::StrAppend(&line, " ", option, " ", ShellWord(value));
  }
  return line;
}

}  // namespace firmlog::cli
