// firmlogd's security settings.

#ifndef FIRMLOG_SERVER_SECURITY_OPTIONS_H_
#define FIRMLOG_SERVER_SECURITY_OPTIONS_H_

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace firmlog::security {

struct Options {
  // Paths, each empty if it was not given.
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string access;
  bool insecure = false;
  bool public_metrics = false;
  bool public_probes = false;
  // The ways in that the daemon has.
  bool serves_tcp = true;
  bool serves_socket = true;
  bool socket_has_group = false;

  // Whether TCP clients must say who they are.
  bool authenticates() const {
    return !tls_client_ca.empty() || !access.empty();
  }
};

// Never called with a secret.
using Notify = std::function<void(std::string_view)>;

// Whether clients may be served on `address`, which is not loopback. It warns
// if only `insecure` allows that.
absl::Status CheckExposure(const Options& options, std::string_view address,
                           const Notify& warn);
// The same for the metrics, which need one of the switches there.
absl::Status CheckMetricsExposure(const Options& options,
                                  std::string_view address);

}  // namespace firmlog::security

#endif  // FIRMLOG_SERVER_SECURITY_OPTIONS_H_
