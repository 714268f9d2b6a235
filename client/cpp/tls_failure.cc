#include "client/cpp/tls_failure.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace firmlog::client {
namespace {

using Session = std::unique_ptr<SSL, void (*)(SSL*)>;

Session NewSession(const Endpoint& endpoint, const TlsOptions& tls) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> owner(
      SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  SSL_CTX* const context = owner.get();
  if (context == nullptr) return {nullptr, SSL_free};
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context),
                              X509_V_FLAG_PARTIAL_CHAIN);
  // Or OpenSSL would ask at the terminal.
  SSL_CTX_set_default_passwd_cb(context,
                                [](char*, int, int, void*) { return -1; });
  const bool loaded =
      (tls.ca_file.empty()
           ? SSL_CTX_set_default_verify_paths(context)
           : SSL_CTX_load_verify_file(context, tls.ca_file.c_str())) == 1 &&
      (tls.cert_file.empty() ||
       (SSL_CTX_use_certificate_chain_file(context, tls.cert_file.c_str()) ==
            1 &&
        SSL_CTX_use_PrivateKey_file(context, tls.key_file.c_str(),
                                    SSL_FILETYPE_PEM) == 1));
  Session session(loaded ? SSL_new(context) : nullptr, SSL_free);
  if (session == nullptr) return session;
  constexpr std::array<uint8_t, 3> kHttp2 = {2, 'h', '2'};
  SSL_set_alpn_protos(session.get(), kHttp2.data(), kHttp2.size());
  const std::string name =
      tls.server_name.empty()
          ? endpoint.target.substr(0, endpoint.target.rfind(':'))
          : tls.server_name;
  SSL_set_tlsext_host_name(session.get(), name.c_str());
  return session;
}

// Returns false if patience runs out first.
bool AwaitSocket(BIO* socket, short events, const Patience& patience) {
  pollfd watched{static_cast<int>(BIO_get_fd(socket, nullptr)), events, 0};
  while (Clock::now() < patience.deadline && !patience.stop.stop_requested()) {
    if (poll(&watched, 1, kStopPoll / std::chrono::milliseconds(1)) == 1) {
      return true;
    }
  }
  return false;
}

// Under TLS 1.3 a refusal comes only in place of the daemon's first answer.
// Returns whether OpenSSL has a failure of the protocol to report.
bool FailsToGreet(SSL* session, const std::string& address,
                  const Patience& patience) {
  BIO* const socket = BIO_new_connect(address.c_str());
  // OpenSSL's own writes to the socket could raise SIGPIPE.
  BIO* const output = BIO_new(BIO_s_mem());
  SSL_set_bio(session, socket, output);
  if (socket == nullptr || output == nullptr) return false;
  SSL_set_connect_state(session);
  BIO_set_nbio(socket, 1);
  while (BIO_do_connect(socket) != 1) {
    if (!BIO_should_retry(socket) || !AwaitSocket(socket, POLLOUT, patience)) {
      return false;
    }
  }
  using std::string_view_literals::operator""sv;
  std::string_view preface =
      "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"sv;
  for (int error = SSL_ERROR_WANT_READ; error == SSL_ERROR_WANT_READ;) {
    ERR_clear_error();
    int result = 1;
    if (!preface.empty()) {
      result = SSL_write(session, preface.data(), preface.size());
    }
    if (char answer = 0; result > 0) {
      preface = {};
      result = SSL_read(session, &answer, 1);
    }
    error = SSL_get_error(session, result);
    char* bytes = nullptr;
    const size_t size = BIO_get_mem_data(output, &bytes);
    send(BIO_get_fd(socket, nullptr), bytes, size, MSG_NOSIGNAL);
    BIO_reset(output);
    if (error == SSL_ERROR_SSL) return true;
    if (error == SSL_ERROR_WANT_READ &&
        !AwaitSocket(socket, POLLIN, patience)) {
      break;
    }
  }
  return false;
}

std::optional<std::string> CauseOf(const SSL* session) {
  if (const auto verdict = SSL_get_verify_result(session);
      verdict != X509_V_OK) {
    return absl::StrCat("its certificate is not trusted: ",
                        X509_verify_cert_error_string(verdict));
  }
  const int reason = ERR_GET_REASON(ERR_peek_error());
  if (reason == SSL_R_WRONG_VERSION_NUMBER) return "it does not use TLS";
  if (reason <= SSL_AD_REASON_OFFSET) return std::nullopt;
  const char* const alert = ERR_reason_error_string(ERR_peek_error());
  if (alert == nullptr) return std::nullopt;
  return absl::StrCat("it refused the TLS handshake: ", alert);
}

}  // namespace

std::optional<std::string> FindTlsFailure(const Endpoint& endpoint,
                                          const std::string& target,
                                          const TlsOptions& tls,
                                          Patience patience) {
  patience.deadline =
      std::min(patience.deadline, Clock::now() + std::chrono::seconds(1));
  const std::string address =
      absl::StrReplaceAll(target.substr(target.find(':') + 1), {{"%25", "%"}});
  std::optional<std::string> cause;
  if (const Session session = NewSession(endpoint, tls);
      session != nullptr && FailsToGreet(session.get(), address, patience)) {
    cause = CauseOf(session.get());
  }
  ERR_clear_error();  // The thread is the caller's.
  return cause;
}

}  // namespace firmlog::client
