// The names of buckets, objects and services, and the URLs that they make.

#ifndef FIRMLOG_SERVER_S3_ADDRESS_H_
#define FIRMLOG_SERVER_S3_ADDRESS_H_

#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace firmlog::s3 {

// These two check what a user typed, and give its one spelling, which has no
// last slash. An error does not name the flag, nor show a password.

// "s3://BUCKET[/PREFIX]". The prefix is plain text: "%20" is three characters.
absl::StatusOr<std::string> ParseTierUrl(std::string_view text);
// "http://HOST[:PORT]", or the same with https.
absl::StatusOr<std::string> ParseEndpoint(std::string_view text);

struct Location {
  std::string bucket;
  std::string key;  // Empty for the bucket itself.
};

// Of "s3://BUCKET[/KEY]".
absl::StatusOr<Location> Locate(std::string_view name);

using Query = std::map<std::string, std::string>;

// Leaves out the parameters that are empty. An empty `endpoint` is Amazon's.
//
// libcurl 7 signs a path and a query as they stand, and later ones first put
// them into the signature's canonical form. These have that form already.
std::string RequestUrl(const std::string& endpoint, const std::string& region,
                       const Location& location, const Query& query);

// "/BUCKET/KEY", escaped.
std::string EscapedPath(const Location& location);

// Of a key in a listing, where "+" is a space.
std::string UnescapeKey(std::string_view escaped);

}  // namespace firmlog::s3

#endif  // FIRMLOG_SERVER_S3_ADDRESS_H_
