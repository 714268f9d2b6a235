// Whoever includes this links OpenSSL, which common/ itself does not.

#ifndef FIRMLOG_COMMON_UTF8_H_
#define FIRMLOG_COMMON_UTF8_H_

#include <openssl/asn1.h>

#include <string_view>

namespace firmlog {

inline bool IsUtf8(std::string_view text) {
  return text.empty() ||
         ASN1_mbstring_copy(nullptr,
                            reinterpret_cast<const unsigned char*>(text.data()),
                            static_cast<int>(text.size()), MBSTRING_UTF8,
                            B_ASN1_UTF8STRING) > 0;
}

}  // namespace firmlog

#endif  // FIRMLOG_COMMON_UTF8_H_
