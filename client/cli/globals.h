// The options that every command takes.

#ifndef FIRMLOG_CLIENT_CLI_GLOBALS_H_
#define FIRMLOG_CLIENT_CLI_GLOBALS_H_

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "firmlog/client.h"

namespace firmlog::cli {

struct Globals {
  // Empty means the client's default.
  std::string server;
  std::chrono::nanoseconds timeout = std::chrono::seconds(10);
  bool json = false;
  // Any of `tls_files` implies it.
  bool tls = false;
  TlsOptions tls_files;
  std::string token_file;
};

// Gives up within about a second if no daemon is there.
absl::StatusOr<std::unique_ptr<Client>> Connect(const Globals& globals,
                                                ClientOptions options = {});

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLIENT_CLI_GLOBALS_H_
