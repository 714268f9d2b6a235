#include "server/security/tls_store.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::security {
namespace {

struct SslFree {
  void operator()(BIO* bio) const { BIO_free(bio); }
  void operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
  void operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
  void operator()(X509* certificate) const { X509_free(certificate); }
};
template <typename T>
using SslPtr = std::unique_ptr<T, SslFree>;
using Certificates = std::vector<SslPtr<X509>>;

absl::Status Unusable(const PemFile& file, const std::string& problem) {
  return absl::InvalidArgumentError(absl::StrFormat(
      "cannot use the TLS file %s: %s", Quote(file.path), problem));
}

absl::Status Rejected(const PemFile& file) {
  const char* const reason = ERR_reason_error_string(ERR_peek_last_error());
  return Unusable(file, reason == nullptr ? "OpenSSL rejects it" : reason);
}

SslPtr<BIO> ReaderOf(const PemFile& file) {
  return SslPtr<BIO>(
      BIO_new_mem_buf(file.text.data(), static_cast<int>(file.text.size())));
}

// Or OpenSSL would ask at the terminal.
int NoPassphrase(char* /*out*/, int /*size*/, int /*writes*/, void* /*data*/) {
  return -1;
}

absl::StatusOr<Certificates> ParseCertificates(const PemFile& file) {
  const SslPtr<BIO> reader = ReaderOf(file);
  Certificates all;
  while (X509* const next =
             PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr)) {
    all.emplace_back(next);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Unusable(file, "a certificate in it is damaged");
  }
  if (all.empty()) return Unusable(file, "it has no certificate in PEM form");
  return all;
}

std::string ShowCertificateTime(const ASN1_TIME* when) {
  std::tm time{};
  ASN1_TIME_to_tm(when, &time);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%F %TZ", &time);
  return text.data();
}

absl::Status CheckValidNow(const X509& certificate, const PemFile& file) {
  const ASN1_TIME* const start = X509_get0_notBefore(&certificate);
  const ASN1_TIME* const end = X509_get0_notAfter(&certificate);
  if (X509_cmp_current_time(end) < 0) {
    return Unusable(file, "it expired at " + ShowCertificateTime(end));
  }
  if (X509_cmp_current_time(start) > 0) {
    return Unusable(file, "it is not valid until " +
                              ShowCertificateTime(start) +
                              "; check this host's clock");
  }
  return absl::OkStatus();
}

absl::StatusOr<Certificates> ParseAuthorities(const PemFile& file) {
  FIRMLOG_ASSIGN_OR_RETURN(Certificates all, ParseCertificates(file));
  if (std::ranges::any_of(all, [&file](const SslPtr<X509>& each) {
        return CheckValidNow(*each, file).ok();
      })) {
    return all;
  }
  return CheckValidNow(*all.back(), file);
}

// Loads them as gRPC will, which also rejects keys that are too weak.
absl::StatusOr<SslPtr<EVP_PKEY>> ParseKeyOf(const Certificates& certificates,
                                            const PemFile& chain,
                                            const PemFile& file) {
  SslPtr<EVP_PKEY> key(PEM_read_bio_PrivateKey(ReaderOf(file).get(), nullptr,
                                               NoPassphrase, nullptr));
  if (key == nullptr) {
    return Unusable(file, "it has no unencrypted private key in PEM form");
  }
  if (X509_check_private_key(certificates[0].get(), key.get()) != 1) {
    return Unusable(file, "it is not the key of " + Quote(chain.path));
  }
  const SslPtr<SSL_CTX> trial(SSL_CTX_new(TLS_server_method()));
  if (trial == nullptr ||
      SSL_CTX_use_certificate(trial.get(), certificates[0].get()) != 1) {
    return Rejected(chain);
  }
  for (size_t i = 1; i < certificates.size(); ++i) {
    if (SSL_CTX_add1_chain_cert(trial.get(), certificates[i].get()) != 1)
      return Rejected(chain);
  }
  return key;
}

// A file in memory with only what was parsed. gRPC reads a key and its chain
// again if their time changed in between, and counts that in seconds.
absl::StatusOr<pmem::UniqueFd> WritePem(const Certificates& certificates,
                                        const EVP_PKEY* key, int64_t seconds) {
  pmem::UniqueFd file(memfd_create("firmlog-tls", MFD_CLOEXEC));
  const SslPtr<BIO> writer(BIO_new_fd(file.get(), BIO_NOCLOSE));
  bool ok = file.valid() && writer != nullptr;
  for (const SslPtr<X509>& each : certificates)
    ok = ok && PEM_write_bio_X509(writer.get(), each.get()) == 1;
  if (ok && key != nullptr) {
    ok = PEM_write_bio_PrivateKey(writer.get(), key, nullptr, nullptr, 0,
                                  nullptr, nullptr) == 1;
  }
  const std::array<timespec, 2> times = {{{seconds, 0}, {seconds, 0}}};
  if (ok && fchmod(file.get(), 0400) == 0 &&
      futimens(file.get(), times.data()) == 0) {
    return file;
  }
  return absl::ErrnoToStatus(errno, "cannot keep the certificates in memory");
}

// Keeps the descriptor's number, and so its path.
void ReplaceFile(pmem::UniqueFd& file, pmem::UniqueFd with) {
  if (file.valid()) {
    FIRMLOG_CHECK(dup3(with.get(), file.get(), O_CLOEXEC) >= 0);
  } else {
    file = std::move(with);
  }
}

std::string PathOf(const pmem::UniqueFd& file) {
  return file.valid() ? "/proc/self/fd/" + std::to_string(file.get()) : "";
}

}  // namespace

absl::Status CheckAuthorities(const PemFile& authorities) {
  return ParseAuthorities(authorities).status();
}

absl::Status TlsStore::Set(const PemFile& chain, const PemFile& key,
                           const PemFile& authorities) {
  FIRMLOG_ASSIGN_OR_RETURN(const Certificates own, ParseCertificates(chain));
  FIRMLOG_ASSIGN_OR_RETURN(const auto own_key, ParseKeyOf(own, chain, key));
  FIRMLOG_RETURN_IF_ERROR(CheckValidNow(*own[0], chain));
  FIRMLOG_ASSIGN_OR_RETURN(auto identity,
                           WritePem(own, own_key.get(), ++version_));
  if (access(PathOf(identity).c_str(), R_OK) != 0) {
    return absl::ErrnoToStatus(errno, "TLS needs /proc/self/fd");
  }
  if (!authorities.path.empty()) {
    FIRMLOG_ASSIGN_OR_RETURN(const auto roots, ParseAuthorities(authorities));
    FIRMLOG_ASSIGN_OR_RETURN(auto file, WritePem(roots, nullptr, version_));
    ReplaceFile(authorities_, std::move(file));
  }
  ReplaceFile(identity_, std::move(identity));
  expiry_ = ShowCertificateTime(X509_get0_notAfter(own[0].get()));
  return absl::OkStatus();
}

std::string TlsStore::identity_path() const { return PathOf(identity_); }

std::string TlsStore::authorities_path() const { return PathOf(authorities_); }

}  // namespace firmlog::security
