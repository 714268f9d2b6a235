// SASL PLAIN, whose password is a token.

#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "server/kafka/calls/calls.h"

namespace firmlog::kafka {

SaslHandshake::Response Serve(Exchange& exchange,
                              SaslHandshake::Request& request) {
  Client& client = exchange.client();
  SaslHandshake::Response response{.mechanisms = {"PLAIN"}};
  if (client.login != Client::Login::kOpen) {
    response.error = Error::kIllegalSaslState;
  } else if (request.mechanism != response.mechanisms[0]) {
    response.error = Error::kUnsupportedSaslMechanism;
  }
  client.is_dismissed = response.error != Error::kNone;
  client.login = exchange.version() == 0 ? Client::Login::kAwaitsBareToken
                                         : Client::Login::kAwaitsToken;
  return response;
}

SaslAuthenticate::Response Serve(Exchange& exchange,
                                 SaslAuthenticate::Request& request) {
  Client& client = exchange.client();
  if (client.login != Client::Login::kAwaitsToken) {
    client.is_dismissed = true;
    return {Error::kIllegalSaslState, "no handshake came first"};
  }
  const absl::Status status =
      LogIn(exchange.commons().guard, client, request.message.bytes);
  return {status.ok() ? Error::kNone : Error::kSaslAuthenticationFailed,
          MessageOf(status)};
}

absl::Status LogIn(security::Guard& guard, Client& client,
                   std::string_view message) {
  // Whom it would act for, its user's name, and the password.
  const std::vector<std::string> parts =
      absl::StrSplit(std::string(message), absl::MaxSplits('\0', 2));
  absl::Status status =
      Fail(Error::kSaslAuthenticationFailed, "give a token as the password");
  if (parts.size() == 3 && !parts[2].empty()) {
    client.credentials.token = security::TokenIdentity(parts[2]);
    client.caller = security::Caller(guard, client.credentials);
    status = client.caller.CheckKnown();
  }
  client.login = Client::Login::kDone;
  client.is_dismissed = !status.ok();
  return status;
}

}  // namespace firmlog::kafka
