#include "net/io/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "pmem/check.h"

namespace firmlog::net {
namespace {

constexpr std::array<uint8_t, 3> kAlpnHttp2 = {2, 'h', '2'};
// Those of TLS 1.2 that HTTP/2 allows.
constexpr char kOlderCiphers[] = "ECDHE+AESGCM:ECDHE+CHACHA20";

SslPtr<BIO> ReaderOf(std::string_view text) {
  ERR_clear_error();
  return SslPtr<BIO>(BIO_new_mem_buf(text.empty() ? "" : text.data(),
                                     static_cast<int>(text.size())));
}

// Or OpenSSL would ask at the terminal.
int NoPassphrase(char* /*out*/, int /*size*/, int /*writes*/, void* /*data*/) {
  return -1;
}

std::string LastSslReason() {
  const char* const reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason == nullptr ? "OpenSSL rejects it" : reason;
}

int ChooseHttp2(SSL* /*ssl*/, const uint8_t** chosen, uint8_t* chosen_size,
                const uint8_t* offered, unsigned offered_size, void* /*data*/) {
  return SSL_select_next_proto(const_cast<uint8_t**>(chosen), chosen_size,
                               kAlpnHttp2.data(), kAlpnHttp2.size(), offered,
                               offered_size) == OPENSSL_NPN_NEGOTIATED
             ? SSL_TLSEXT_ERR_OK
             : SSL_TLSEXT_ERR_ALERT_FATAL;
}

absl::Status ShowAsOwn(SSL_CTX* context, std::string_view chain,
                       std::string_view key) {
  FIRMLOG_ASSIGN_OR_RETURN(const Certificates own, ParseCertificates(chain));
  FIRMLOG_ASSIGN_OR_RETURN(const SslPtr<EVP_PKEY> own_key, ParseKey(key));
  bool ok = SSL_CTX_use_certificate(context, own[0].get()) == 1 &&
            SSL_CTX_use_PrivateKey(context, own_key.get()) == 1;
  for (size_t i = 1; ok && i < own.size(); ++i) {
    ok = SSL_CTX_add1_chain_cert(context, own[i].get()) == 1;
  }
  return ok ? absl::OkStatus() : absl::InvalidArgumentError(LastSslReason());
}

absl::Status Trust(SSL_CTX* context, std::string_view authorities) {
  FIRMLOG_ASSIGN_OR_RETURN(const Certificates all,
                           ParseCertificates(authorities));
  X509_STORE* const store = SSL_CTX_get_cert_store(context);
  // An intermediate authority is enough.
  X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
  for (const SslPtr<X509>& each : all) {
    if (X509_STORE_add_cert(store, each.get()) != 1 ||
        SSL_CTX_add_client_CA(context, each.get()) != 1) {
      return absl::InvalidArgumentError(LastSslReason());
    }
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
                     nullptr);
  return absl::OkStatus();
}

void AddName(const ASN1_STRING* name, std::vector<std::string>& names) {
  uint8_t* text = nullptr;
  const int size = ASN1_STRING_to_UTF8(&text, name);
  if (size > 0) names.emplace_back(text, text + size);
  OPENSSL_free(text);
}

}  // namespace

void SslFree::operator()(BIO* bio) const { BIO_free(bio); }
void SslFree::operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
void SslFree::operator()(SSL* session) const { SSL_free(session); }
void SslFree::operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
void SslFree::operator()(X509* certificate) const { X509_free(certificate); }

absl::StatusOr<Certificates> ParseCertificates(std::string_view text) {
  const SslPtr<BIO> reader = ReaderOf(text);
  Certificates all;
  while (X509* const next =
             PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr)) {
    all.emplace_back(next);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return absl::InvalidArgumentError("a certificate in it is damaged");
  }
  ERR_clear_error();
  if (!all.empty()) return all;
  return absl::InvalidArgumentError("it has no certificate in PEM form");
}

absl::StatusOr<SslPtr<EVP_PKEY>> ParseKey(std::string_view text) {
  SslPtr<EVP_PKEY> key(PEM_read_bio_PrivateKey(ReaderOf(text).get(), nullptr,
                                               NoPassphrase, nullptr));
  if (key != nullptr) return key;
  return absl::InvalidArgumentError(
      "it has no unencrypted private key in PEM form");
}

absl::StatusOr<std::shared_ptr<const TlsContext>> TlsContext::Create(
    std::string_view chain, std::string_view key,
    std::string_view authorities) {
  auto made = std::make_shared<TlsContext>();
  made->context_.reset(SSL_CTX_new(TLS_method()));
  SSL_CTX* const context = made->context_.get();
  if (context == nullptr ||
      SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
      SSL_CTX_set_cipher_list(context, kOlderCiphers) != 1 ||
      SSL_CTX_set_alpn_protos(context, kAlpnHttp2.data(), kAlpnHttp2.size()) !=
          0) {
    return absl::InternalError(LastSslReason());
  }
  SSL_CTX_set_alpn_select_cb(context, ChooseHttp2, nullptr);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  FIRMLOG_RETURN_IF_ERROR(ShowAsOwn(context, chain, key));
  if (!authorities.empty()) {
    FIRMLOG_RETURN_IF_ERROR(Trust(context, authorities));
  }
  return made;
}

// Lets OpenSSL read and write the caller's own buffers.
BIO* TlsSession::NewPipe() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* const made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "firmlog");
    BIO_meth_set_read(made, [](BIO* bio, char* to, int room) {
      std::string_view& from =
          static_cast<TlsSession*>(BIO_get_data(bio))->received_;
      BIO_clear_retry_flags(bio);
      if (from.empty()) {
        BIO_set_retry_read(bio);
        return -1;
      }
      const size_t size = from.copy(to, room);
      from.remove_prefix(size);
      return static_cast<int>(size);
    });
    BIO_meth_set_write(made, [](BIO* bio, const char* from, int size) {
      static_cast<TlsSession*>(BIO_get_data(bio))->to_send_->append(from, size);
      return size;
    });
    BIO_meth_set_ctrl(
        made,
        [](BIO* /*bio*/, int command, long /*number*/, void* /*data*/) -> long {
          return command == BIO_CTRL_FLUSH ? 1 : 0;
        });
    return made;
  }();
  BIO* const pipe = BIO_new(method);
  if (pipe == nullptr) throw std::bad_alloc();
  BIO_set_data(pipe, this);
  return pipe;
}

TlsSession::TlsSession(const TlsContext& context, const std::string& host)
    : ssl_(SSL_new(context.context_.get())) {
  if (ssl_ == nullptr) throw std::bad_alloc();
  BIO* const pipe = NewPipe();
  SSL_set_bio(ssl_.get(), pipe, pipe);
  if (host.empty()) {
    SSL_set_accept_state(ssl_.get());
    return;
  }
  SSL_set_connect_state(ssl_.get());
  X509_VERIFY_PARAM* const checks = SSL_get0_param(ssl_.get());
  if (X509_VERIFY_PARAM_set1_ip_asc(checks, host.c_str()) != 1) {
    const std::string name =
        host.substr(0, host.size() - (host.ends_with('.') ? 1 : 0));
    FIRMLOG_CHECK(!name.empty() &&
                  X509_VERIFY_PARAM_set1_host(checks, name.c_str(), 0) == 1);
    SSL_set_tlsext_host_name(ssl_.get(), name.c_str());
  }
}

std::string TlsSession::ServerName() const {
  const char* const name =
      SSL_get_servername(ssl_.get(), TLSEXT_NAMETYPE_host_name);
  return name == nullptr ? "" : name;
}

std::vector<std::string> TlsSession::PeerNames() const {
  std::vector<std::string> names;
  // One is asked for only if it will be verified.
  const X509* const certificate = SSL_get0_peer_certificate(ssl_.get());
  if (certificate == nullptr) return names;
  const X509_NAME* const subject = X509_get_subject_name(certificate);
  if (const int at = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
      at >= 0) {
    AddName(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)), names);
  }
  auto* const others = static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr));
  for (int i = 0; i < sk_GENERAL_NAME_num(others); ++i) {
    const GENERAL_NAME& name = *sk_GENERAL_NAME_value(others, i);
    if (name.type == GEN_DNS || name.type == GEN_URI) {
      AddName(name.d.ia5, names);
    }
  }
  GENERAL_NAMES_free(others);
  return names;
}

absl::StatusOr<std::string_view> TlsSession::Decrypt(std::string_view received,
                                                     std::string& to_send) {
  thread_local std::string plain;
  // An earlier call may have left it most of a record.
  plain.resize(
      std::max(plain.size(), received.size() + 2 * SSL3_RT_MAX_PLAIN_LENGTH));
  received_ = received;
  to_send_ = &to_send;
  ERR_clear_error();
  size_t size = 0;
  do {
    size_t more = 0;
    if (SSL_read_ex(ssl_.get(), &plain[size], plain.size() - size, &more) ==
        1) {
      size += more;
      continue;
    }
    const int error = SSL_get_error(ssl_.get(), 0);
    // The socket's end follows the notice of it.
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_ZERO_RETURN) break;
    return Failure();
  } while (!received_.empty());
  established_ = established_ || SSL_is_init_finished(ssl_.get()) == 1;
  return std::string_view(plain.data(), size);
}

absl::Status TlsSession::Encrypt(std::string_view plain, std::string& to_send) {
  received_ = {};
  to_send_ = &to_send;
  size_t taken = 0;
  return SSL_write_ex(ssl_.get(), plain.data(), plain.size(), &taken) == 1
             ? absl::OkStatus()
             : Failure();
}

void TlsSession::Close(std::string& to_send) {
  received_ = {};
  to_send_ = &to_send;
  if (established_) SSL_shutdown(ssl_.get());
}

absl::Status TlsSession::Failure() const {
  const int reason = ERR_GET_REASON(ERR_peek_error());
  std::string cause = LastSslReason();
  if (const long verdict = SSL_get_verify_result(ssl_.get());
      verdict != X509_V_OK) {
    cause = absl::StrCat("its certificate is refused: ",
                         X509_verify_cert_error_string(verdict));
  } else if (reason == SSL_R_WRONG_VERSION_NUMBER) {
    cause = "it does not speak TLS";
  } else if (reason > SSL_AD_REASON_OFFSET) {
    cause = absl::StrCat("it refused: ", cause);
  }
  return absl::UnauthenticatedError(cause);
}

}  // namespace firmlog::net
