#include "client/cli/globals.h"

#include <algorithm>

namespace firmlog::cli {

absl::StatusOr<std::unique_ptr<Client>> Connect(const Globals& globals,
                                                ClientOptions options) {
  // Enough for a daemon that a script started on the line before.
  constexpr std::chrono::nanoseconds kConnectWait = std::chrono::seconds(1);
  options.timeout = globals.timeout;
  options.connect_wait = std::min(globals.timeout, kConnectWait);
  return Client::Connect(globals.server, options);
}

}  // namespace firmlog::cli
