#include "command/globals.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <future>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "command/arguments.h"
#include "command/output.h"
#include "command/text.h"
#include "command/values.h"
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

absl::StatusOr<std::string> TokenIn(absl::string_view text) {
  constexpr absl::string_view kScheme = "Bearer ";
  if (absl::StrContains(text, '\0')) {
    return BadUsage("it is UTF-16 or binary; save it as UTF-8");
  }
  text = absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
  if (absl::StartsWithIgnoreCase(text, kScheme)) {
    text = absl::StripLeadingAsciiWhitespace(text.substr(kScheme.size()));
  }
  if (text.empty()) return BadUsage("it is empty");
  if (text.find_first_of("\r\n") != absl::string_view::npos) {
    return BadUsage("it has several lines; give the token alone");
  }
  if (!std::ranges::all_of(text, absl::ascii_isgraph)) {
    return BadUsage("the token must be printable ASCII, without spaces" +
                    NoteOnLookalikes({text.data(), text.size()}));
  }
  if (text.front() == text.back() && absl::StrContains("\"'", text.front())) {
    return BadUsage("the token is in quotes; give it alone");
  }
  return std::string(text);
}

}  // namespace

absl::StatusOr<std::string> ReadToken(std::string_view path) {
  FIRMLOG_RETURN_IF_ERROR(CheckPath(path));
  std::ifstream file{std::string(path)};
  std::string text(kMaxTokenFileBytes + 1, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (!file.is_open() || file.bad()) {
    return BadUsage(std::generic_category().message(errno));
  }
  if (text.size() > kMaxTokenFileBytes) {
    return BadUsage("the file is over the limit of 4KiB");
  }
  return TokenIn(text);
}

absl::StatusOr<ClientOptions> ClientOptionsOf(const Globals& globals,
                                              ClientOptions options) {
  options.timeout = globals.timeout;
  options.tls = TlsOf(globals);
  options.token = globals.token;
  const std::string variable = OrVariable("", "FIRMLOG_TOKEN");
  if (!options.token.empty() || variable.empty()) return options;
  const absl::StatusOr<std::string> token = TokenIn(variable);
  if (!token.ok()) {
    return BadUsage(absl::StrCat("$FIRMLOG_TOKEN: ", token.status().message()));
  }
  options.token = *token;
  return options;
}

absl::StatusOr<std::unique_ptr<Client>> Connect(const Globals& globals,
                                                ClientOptions options) {
  // Enough for a daemon that a script started on the line before.
  constexpr std::chrono::nanoseconds kConnectWait = std::chrono::seconds(1);
  constexpr std::chrono::seconds kLongWait(2);
  FIRMLOG_ASSIGN_OR_RETURN(options, ClientOptionsOf(globals, options));
  options.connect_wait = globals.timeout_given
                             ? globals.timeout
                             : std::min(globals.timeout, kConnectWait);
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
