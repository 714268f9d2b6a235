#include "server/security/tls_store.h"

#include <openssl/x509.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::security {
namespace {

using net::Certificates;

absl::Status Unusable(const PemFile& file, const std::string& problem) {
  return absl::InvalidArgumentError(absl::StrFormat(
      "cannot use the TLS file %s: %s", Quote(file.path), problem));
}

template <typename Value>
absl::StatusOr<Value> From(const PemFile& file, absl::StatusOr<Value> made) {
  if (made.ok()) return made;
  return Unusable(file, std::string(made.status().message()));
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
  FIRMLOG_ASSIGN_OR_RETURN(Certificates all,
                           From(file, net::ParseCertificates(file.text)));
  if (std::ranges::any_of(all, [&file](const auto& each) {
        return CheckValidNow(*each, file).ok();
      })) {
    return all;
  }
  return CheckValidNow(*all.back(), file);
}

}  // namespace

absl::Status CheckAuthorities(const PemFile& authorities) {
  return ParseAuthorities(authorities).status();
}

absl::Status TlsStore::Set(const PemFile& chain, const PemFile& key,
                           const PemFile& authorities) {
  FIRMLOG_ASSIGN_OR_RETURN(const Certificates own,
                           From(chain, net::ParseCertificates(chain.text)));
  FIRMLOG_ASSIGN_OR_RETURN(const auto own_key,
                           From(key, net::ParseKey(key.text)));
  if (X509_check_private_key(own[0].get(), own_key.get()) != 1) {
    return Unusable(key, "it is not the key of " + Quote(chain.path));
  }
  FIRMLOG_RETURN_IF_ERROR(CheckValidNow(*own[0], chain));
  if (!authorities.path.empty()) {
    FIRMLOG_RETURN_IF_ERROR(CheckAuthorities(authorities));
  }
  // This also rejects keys that are too weak.
  FIRMLOG_ASSIGN_OR_RETURN(
      auto context, From(chain, net::TlsContext::Create(chain.text, key.text,
                                                        authorities.text)));
  expiry_ = ShowCertificateTime(X509_get0_notAfter(own[0].get()));
  const std::lock_guard lock(mutex_);
  context_.swap(context);
  return absl::OkStatus();
}

std::shared_ptr<const net::TlsContext> TlsStore::context() const {
  const std::lock_guard lock(mutex_);
  return context_;
}

}  // namespace firmlog::security
