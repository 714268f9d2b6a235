// AWS's credentials file and config file, as people save them.

#ifndef FIRMLOG_SERVER_S3_PROFILE_FILE_H_
#define FIRMLOG_SERVER_S3_PROFILE_FILE_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"

namespace firmlog::s3 {

// By name, in lower case. No value is empty.
using ProfileSettings = std::map<std::string, std::string>;

// Those under [PROFILE] or [profile PROFILE]; none if there is no such file. An
// error names its line but never quotes it.
absl::StatusOr<ProfileSettings> ReadProfileFile(const std::string& path,
                                                const std::string& profile);

// Without the blanks and the pair of quotes that may be around it.
std::string BareValue(absl::string_view typed);

}  // namespace firmlog::s3

#endif  // FIRMLOG_SERVER_S3_PROFILE_FILE_H_
