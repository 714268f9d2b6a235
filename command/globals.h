// The options that every command takes.

#ifndef FIRMLOG_COMMAND_GLOBALS_H_
#define FIRMLOG_COMMAND_GLOBALS_H_

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "firmlog/client.h"

namespace firmlog::cli {

// Each program defines it.
extern const char* const kProgramName;

struct Globals {
  // Empty means the client's default.
  std::string server;
  std::chrono::nanoseconds timeout = std::chrono::seconds(10);
  bool timeout_given = false;
  bool json = false;
  // Any of `tls_files` implies it.
  bool tls = false;
  TlsOptions tls_files;
  std::string token_file;
  std::string token;  // From that file, which may be a pipe.
};

// The token in a file. No option takes the token itself, since any user can see
// a command line. Nor do errors quote the path, which may be a token given by
// mistake.
absl::StatusOr<std::string> ReadToken(std::string_view path);

// `options`, with the timeout, the TLS files and the token.
absl::StatusOr<ClientOptions> ClientOptionsOf(const Globals& globals,
                                              ClientOptions options = {});

// If no daemon is there, it gives up after a second, or after a timeout that
// was given.
absl::StatusOr<std::unique_ptr<Client>> Connect(const Globals& globals,
                                                ClientOptions options = {});

// "firmlog COMMAND", for a hint. It goes to the same daemon as this command.
std::string CommandLine(const Globals& globals, std::string_view command);

}  // namespace firmlog::cli

#endif  // FIRMLOG_COMMAND_GLOBALS_H_
