#include "server/s3/client.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <random>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/s3/address.h"
#include "server/s3/answers.h"
#include "server/s3/http.h"
#include "server/s3/profile.h"

namespace firmlog::s3 {
namespace {

constexpr size_t kMaxFaultBytes = 400;
// In a bucket with versions, a page may have only keys that were deleted.
constexpr int kMaxEmptyPages = 1000;
// Servers take a range's ends as signed.
constexpr uint64_t kMaxRangeEnd = std::numeric_limits<int64_t>::max();

struct Call {
  std::string action;  // What follows "cannot".
  Location location;
  Query query;
  HttpRequest request;  // Without its URL.
  std::function<std::optional<Fault>(HttpAnswer&)> judge;
};

// A server may repeat what it was sent, or say anything at all.
std::string FitToShow(const std::string& text, const Credentials& credentials) {
  std::string shown =
      absl::StrReplaceAll(text, {{credentials.key_id, "[key id]"},
                                 {credentials.secret, "[secret]"},
                                 {credentials.session_token, "[token]"}});
  if (shown.size() > kMaxFaultBytes) {
    shown.replace(kMaxFaultBytes, std::string::npos, "...");
  }
  std::ranges::replace_if(shown, std::not_fn(absl::ascii_isprint), '?');
  return shown;
}

std::chrono::milliseconds WithJitter(std::chrono::milliseconds pause) {
  std::random_device device;
  return std::chrono::milliseconds(std::uniform_int_distribution<int64_t>(
      pause.count() / 2, pause.count())(device));
}

// Without a key, the same requests would make, list or delete the bucket. And
// libcurl resolves dots in a path.
absl::StatusOr<Location> LocateObject(std::string_view name) {
  absl::StatusOr<Location> location = Locate(name);
  const std::string path = std::string(name) + "/";
  if (location.ok() && !location->key.empty() &&
      !absl::StrContains(path, "/./") && !absl::StrContains(path, "/../")) {
    return location;
  }
  return absl::InvalidArgumentError(Quote(name) + " is not an object's name");
}

class Client final : public engine::ObjectStore {
 public:
  Client(std::string endpoint, const Patience& patience,
         std::unique_ptr<HttpClient> http)
      : endpoint_(std::move(endpoint)),
        patience_(patience),
        http_(std::move(http)) {}

  absl::Status Put(std::string_view name, std::string_view bytes) override {
    FIRMLOG_ASSIGN_OR_RETURN(const Location location, LocateObject(name));
    return Make({.action = "write " + Quote(name),
                 .location = location,
                 .request = {.method = "PUT", .body = bytes},
                 .judge = FaultOfPut})
        .status();
  }

  absl::Status Copy(std::string_view from, std::string_view to) override {
    FIRMLOG_ASSIGN_OR_RETURN(const Location source, LocateObject(from));
    FIRMLOG_ASSIGN_OR_RETURN(const Location target, LocateObject(to));
    bool was_refused = false;
    const absl::Status copied =
        Make({.action = absl::StrCat("copy ", Quote(from), " to ", Quote(to)),
              .location = target,
              .request = {.method = "PUT",
                          .copy_source = EscapedPath(source),
                          .body = ""},
              .judge =
                  [&was_refused](HttpAnswer& answer) {
                    was_refused = answer.status == 400;
                    return FaultOfCopy(answer);
                  }})
            .status();
    if (!was_refused) return copied;
    // SeaweedFS calls a missing source an invalid argument.
    const absl::Status found = Get(from, 0, 1).status();
    return absl::IsNotFound(found) || absl::IsCancelled(found) ? found : copied;
  }

  absl::StatusOr<std::string> Get(std::string_view name, uint64_t offset,
                                  size_t size) override {
    FIRMLOG_CHECK(size > 0);
    FIRMLOG_ASSIGN_OR_RETURN(const Location location, LocateObject(name));
    offset = std::min(offset, kMaxRangeEnd - 1);
    const ByteRange range{offset,
                          std::min<uint64_t>(size, kMaxRangeEnd - offset)};
    return Make({.action = "read " + Quote(name),
                 .location = location,
                 .request = {.range = range},
                 .judge = [range](HttpAnswer& answer) {
                   return FaultOfGet(answer, range);
                 }});
  }

  absl::Status Delete(std::string_view name) override {
    FIRMLOG_ASSIGN_OR_RETURN(const Location location, LocateObject(name));
    return Make({.action = "delete " + Quote(name),
                 .location = location,
                 .request = {.method = "DELETE"},
                 .judge = FaultOfDelete})
        .status();
  }

  absl::StatusOr<Page> List(std::string_view prefix,
                            std::string_view after) override;

  void Cancel() override { http_->Cancel(); }

 private:
  // Gives the answer's body. Every request may be repeated without harm.
  absl::StatusOr<std::string> Make(Call call);
  absl::StatusOr<Profile> LoadProfile() const;
  absl::Status Failure(const Call& call, const Fault& fault) const;

  const std::string endpoint_;
  const Patience patience_;
  const ProfileSource profiles_;
  const std::unique_ptr<HttpClient> http_;
};

absl::StatusOr<Client::Page> Client::List(std::string_view prefix,
                                          std::string_view after) {
  FIRMLOG_ASSIGN_OR_RETURN(const Location folder, Locate(prefix));
  const std::string root = absl::StrCat("s3://", folder.bucket, "/");
  if (!after.empty() && !after.starts_with(root)) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quote(after), " is not in ", root));
  }
  const std::string last_key(after.substr(after.empty() ? 0 : root.size()));
  // SeaweedFS gives other keys if it is to start before the prefix.
  const std::string start = last_key < folder.key ? "" : last_key;
  Listing listing;
  Call call{.action = "list " + Quote(prefix),
            .location = {folder.bucket},
            .query = {{"encoding-type", "url"},
                      {"list-type", "2"},
                      {"prefix", folder.key},
                      {"start-after", start}},
            .judge = [&listing](HttpAnswer& answer) {
              return FaultOfList(answer, listing);
            }};
  for (int pages = 0; pages < kMaxEmptyPages; ++pages) {
    FIRMLOG_RETURN_IF_ERROR(Make(call).status());
    Page page{.has_more = listing.is_truncated};
    // The caller may delete what it is given.
    for (const std::string& key : listing.keys) {
      if (key.starts_with(folder.key) && key > last_key) {
        page.names.push_back(root + key);
      }
    }
    std::ranges::sort(page.names);
    if (!page.names.empty() || !page.has_more) return page;
    std::string& token = call.query["continuation-token"];
    if (listing.continuation_token.empty() ||
        listing.continuation_token == token) {
      break;
    }
    token = listing.continuation_token;
  }
  return Failure(call, {.text = "its pages are empty, and do not end"});
}

absl::StatusOr<std::string> Client::Make(Call call) {
  const auto last_start =
      std::chrono::steady_clock::now() + patience_.retry_window;
  HttpRequest& request = call.request;
  request.connect_timeout = patience_.connect;
  request.stall_timeout =
      request.copy_source.empty() ? patience_.stall : patience_.copy_stall;
  std::chrono::milliseconds pause{0};
  for (int attempt = 1;; ++attempt) {
    FIRMLOG_RETURN_IF_ERROR(http_->Sleep(pause));
    const absl::StatusOr<Profile> profile = LoadProfile();
    if (!profile.ok()) {
      return Failure(call, {.text = std::string(profile.status().message())});
    }
    request.url =
        RequestUrl(endpoint_, profile->region, call.location, call.query);
    FIRMLOG_ASSIGN_OR_RETURN(HttpAnswer answer, http_->Send(request, *profile));
    std::optional<Fault> fault = call.judge(answer);
    if (!fault) return std::move(answer.body);

    pause = WithJitter(patience_.first_pause * (1 << (attempt - 1)));
    const bool has_time =
        (attempt == 1 && answer.was_sent) ||
        std::chrono::steady_clock::now() + pause <= last_start;
    if (fault->kind != Fault::Kind::kPassing || attempt >= patience_.attempts ||
        !has_time) {
      fault->text = FitToShow(fault->text, profile->credentials);
      return Failure(call, *fault);
    }
  }
}

absl::StatusOr<Profile> Client::LoadProfile() const {
  FIRMLOG_ASSIGN_OR_RETURN(Profile profile, profiles_.Load());
  // Or records that were meant for another service would be sent to Amazon.
  if (endpoint_.empty() && profile.has_endpoint) {
    return absl::InvalidArgumentError(
        "the AWS profile has an endpoint_url, which is not read: give it as "
        "--tier-endpoint");
  }
  return profile;
}

absl::Status Client::Failure(const Call& call, const Fault& fault) const {
  return {fault.kind == Fault::Kind::kNoSuchKey
              ? absl::StatusCode::kNotFound
              : absl::StatusCode::kUnavailable,
          absl::StrCat("cannot ", call.action, endpoint_.empty() ? "" : " at ",
                       endpoint_, ": ", fault.text)};
}

}  // namespace

absl::StatusOr<std::unique_ptr<engine::ObjectStore>> NewClient(
    const std::string& endpoint, const Patience& patience) {
  const absl::StatusOr<std::string> checked =
      endpoint.empty() ? endpoint : ParseEndpoint(endpoint);
  if (!checked.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the bucket's endpoint is not valid: ", checked.status().message()));
  }
  FIRMLOG_ASSIGN_OR_RETURN(std::unique_ptr<HttpClient> http,
                           HttpClient::Create());
  return std::make_unique<Client>(*checked, patience, std::move(http));
}

}  // namespace firmlog::s3
