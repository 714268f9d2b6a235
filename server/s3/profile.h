// Credentials and the region, from the standard AWS variables and files.

#ifndef FIRMLOG_SERVER_S3_PROFILE_H_
#define FIRMLOG_SERVER_S3_PROFILE_H_

#include <initializer_list>
#include <string>

#include "absl/status/statusor.h"

namespace firmlog::s3 {

struct Credentials {
  std::string key_id;
  std::string secret;
  std::string session_token;  // May be empty.
};

struct Profile {
  Credentials credentials;
  std::string region;
  std::string ca_bundle;  // A path; empty for the system's.
  // Whether the files name a service, which we do not take from there.
  bool has_endpoint = false;
};

// Thread-safe.
class ProfileSource {
 public:
  // Reads the variables.
  ProfileSource();

  // Reads the files, which costs little beside a request. Nothing else is
  // asked: no program, and no address.
  absl::StatusOr<Profile> Load() const;

 private:
  Profile from_variables_;
  std::string name_;
  // Empty if neither a variable nor a home directory gives one.
  std::string credentials_path_;
  std::string config_path_;
};

// The value of the first that is not blank, if any.
std::string FirstVariable(std::initializer_list<const char*> names);

}  // namespace firmlog::s3

#endif  // FIRMLOG_SERVER_S3_PROFILE_H_
