#include "server/s3/profile.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/s3/profile_file.h"

namespace firmlog::s3 {
namespace {

constexpr size_t kMaxRegionBytes = 63;

std::string FirstOf(std::initializer_list<std::string> values) {
  const auto* const found = std::ranges::find_if_not(
      values, [](const std::string& value) { return value.empty(); });
  return found == values.end() ? "" : *found;
}

// No shell has expanded the "~" of a service's variable.
std::string ProfilePath(const char* variable, const char* usual) {
  const std::string path = FirstOf({FirstVariable({variable}), usual});
  if (!path.starts_with("~/")) return path;
  const std::string home = FirstVariable({"HOME"});
  return home.empty() ? "" : home + path.substr(1);
}

bool IsGiven(const Credentials& credentials) {
  return !credentials.key_id.empty() || !credentials.secret.empty();
}

Credentials CredentialsIn(ProfileSettings& settings) {
  return {settings["aws_access_key_id"], settings["aws_secret_access_key"],
          settings["aws_session_token"]};
}

absl::Status CheckCredentials(const Credentials& credentials,
                              const std::string& source) {
  const char* problem = nullptr;
  if (credentials.key_id.empty()) {
    problem = "a secret access key, but no access key id";
  } else if (credentials.secret.empty()) {
    problem = "an access key id, but no secret access key";
  } else if (!std::ranges::all_of(
                 credentials.key_id + credentials.session_token,
                 absl::ascii_isgraph)) {
    // They go into headers.
    problem =
        "an access key id or session token that is not printable ASCII, "
        "without spaces";
  } else {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(source, " has ", problem));
}

// It goes into a host's name.
absl::Status CheckRegion(const std::string& region) {
  if (region.size() <= kMaxRegionBytes &&
      std::ranges::all_of(region, [](char c) {
        return absl::ascii_isalnum(c) || c == '-' || c == '_';
      })) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      Quote(region), " is not the name of an AWS region, such as eu-west-1"));
}

// The first setting by which other programs would fetch credentials, if any.
const char* FetchingSetting(const ProfileSettings& settings) {
  for (const char* name :
       {"role_arn", "credential_process", "sso_session", "sso_start_url"}) {
    if (settings.contains(name)) return name;
  }
  return nullptr;
}

}  // namespace

std::string FirstVariable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* const typed = std::getenv(name);
    std::string value = BareValue(typed == nullptr ? "" : typed);
    if (!value.empty()) return value;
  }
  return "";
}

ProfileSource::ProfileSource()
    : from_variables_{.credentials = {FirstVariable({"AWS_ACCESS_KEY_ID"}),
                                      FirstVariable({"AWS_SECRET_ACCESS_KEY"}),
                                      FirstVariable({"AWS_SESSION_TOKEN"})},
                      .region =
                          FirstVariable({"AWS_REGION", "AWS_DEFAULT_REGION"}),
                      .ca_bundle = FirstVariable({"AWS_CA_BUNDLE"})},
      name_(FirstOf({FirstVariable({"AWS_PROFILE"}), "default"})),
      credentials_path_(
          ProfilePath("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")),
      config_path_(ProfilePath("AWS_CONFIG_FILE", "~/.aws/config")) {}

absl::StatusOr<Profile> ProfileSource::Load() const {
  Profile profile = from_variables_;
  std::string source = "the environment";
  ProfileSettings merged;
  for (const std::string& path : {credentials_path_, config_path_}) {
    absl::StatusOr<ProfileSettings> settings = ReadProfileFile(path, name_);
    // A service often has a home that it may not enter.
    if (absl::IsPermissionDenied(settings.status()) &&
        IsGiven(profile.credentials)) {
      continue;
    }
    FIRMLOG_RETURN_IF_ERROR(settings.status());
    merged.insert(settings->begin(), settings->end());
    // The three belong together, so they come from one place.
    if (!IsGiven(profile.credentials)) {
      profile.credentials = CredentialsIn(*settings);
      source = absl::StrCat("the profile ", Quote(name_), " in ", Quote(path));
    }
  }

  // Beside a role, the keys are only the means to assume it.
  const bool has_keys =
      IsGiven(from_variables_.credentials) ||
      (IsGiven(profile.credentials) && !merged.contains("role_arn"));
  if (!has_keys) {
    if (const char* const setting = FetchingSetting(merged)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the AWS profile ", Quote(name_), " has ", setting,
          ", which is not supported: keep its keys in the credentials file"));
    }
    return absl::InvalidArgumentError(
        absl::StrCat("there are no AWS credentials: set AWS_ACCESS_KEY_ID and "
                     "AWS_SECRET_ACCESS_KEY, or put them under the profile ",
                     Quote(name_), " in ",
                     credentials_path_.empty() ? "AWS_SHARED_CREDENTIALS_FILE"
                                               : Quote(credentials_path_)));
  }
  FIRMLOG_RETURN_IF_ERROR(CheckCredentials(profile.credentials, source));

  profile.has_endpoint = merged.contains("endpoint_url");
  profile.ca_bundle = FirstOf({profile.ca_bundle, merged["ca_bundle"]});
  profile.region = FirstOf({profile.region, merged["region"], "us-east-1"});
  FIRMLOG_RETURN_IF_ERROR(CheckRegion(profile.region));
  return profile;
}

}  // namespace firmlog::s3
