#include "server/s3/answers.h"

#include <pugixml.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "server/s3/address.h"

namespace firmlog::s3 {
namespace {

using Kind = Fault::Kind;

// The element `name`, if the body is a whole document of that. It lives as long
// as `document`.
pugi::xml_node RootOf(const HttpAnswer& answer, const char* name,
                      pugi::xml_document& document) {
  if (!answer.failure.empty() ||
      !document.load_buffer(answer.body.data(), answer.body.size())) {
    return {};
  }
  return document.child(name);
}

bool MayPass(int status, const std::string& code) {
  // These come with a 400 or a 409, or inside a copy's 200.
  for (const char* passing :
       {"BadDigest", "ConditionalRequestConflict", "IncompleteBody",
        "InternalError", "OperationAborted", "RequestTimeout",
        "ServiceUnavailable", "SlowDown", "XAmzContentSHA256Mismatch"}) {
    if (code == passing) return true;
  }
  return status == 408 || status == 429 || (status >= 500 && status != 501);
}

std::string AdviceOn(const HttpAnswer& answer, const pugi::xml_node& error) {
  const std::string code = error.child_value("Code");
  const bool is_redirect = answer.status / 100 == 3;
  const std::string region = answer.bucket_region.empty()
                                 ? error.child_value("Region")
                                 : answer.bucket_region;
  if (!region.empty() &&
      (is_redirect || code == "AuthorizationHeaderMalformed" ||
       code == "IllegalLocationConstraintException")) {
    return "; set AWS_REGION to the bucket's region, " + region;
  }
  if (is_redirect) {
    return "; redirects are not followed, so check the endpoint and the region";
  }
  if (code == "RequestTimeTooSkewed") return "; set this machine's clock";
  if (code.empty() && answer.status < 500) {
    return "; check that the endpoint is an S3 service";
  }
  return "";
}

// Of an answer that is not the success that was hoped for.
Fault FaultIn(const HttpAnswer& answer) {
  if (!answer.failure.empty()) {
    return {answer.is_failure_lasting ? Kind::kLasting : Kind::kPassing,
            answer.failure};
  }
  pugi::xml_document document;
  const pugi::xml_node error = RootOf(answer, "Error", document);
  const std::string code = error.child_value("Code");
  // A success in name only has probably been cut short.
  const bool is_hollow = code.empty() && answer.status / 100 == 2;
  Kind kind = Kind::kLasting;
  if (code == "NoSuchKey" && (answer.status == 404 || answer.status == 200)) {
    kind = Kind::kNoSuchKey;
  } else if (is_hollow || MayPass(answer.status, code)) {
    kind = Kind::kPassing;
  }
  std::string text = absl::StrCat("HTTP ", answer.status, " ",
                                  code.empty() ? "without S3's answer" : code);
  if (const std::string message = error.child_value("Message");
      !message.empty()) {
    absl::StrAppend(&text, " (", message, ")");
  }
  return {kind, text + AdviceOn(answer, error)};
}

bool Is(const HttpAnswer& answer, int status) {
  return answer.failure.empty() && answer.status == status;
}

// Whether a 206 has all that the object has of `range`.
bool CoversRange(const HttpAnswer& answer, ByteRange range) {
  // "bytes FIRST-LAST/SIZE", where the size may be "*".
  const std::vector<std::string> words =
      absl::StrSplit(answer.content_range, absl::ByAnyChar(" -/"));
  const uint64_t end = range.offset + answer.body.size();
  return words.size() == 4 && words[1] == absl::StrCat(range.offset) &&
         words[2] == absl::StrCat(end - 1) &&
         (answer.body.size() == range.size || words[3] == absl::StrCat(end));
}

// Whether a 416 says that the object ends before `range`.
bool EndsBefore(const HttpAnswer& answer, ByteRange range) {
  const std::vector<std::string> words =
      absl::StrSplit(answer.content_range, "*/");
  if (uint64_t size = 0;
      words.size() == 2 && absl::SimpleAtoi(words[1], &size)) {
    return size <= range.offset;
  }
  pugi::xml_document document;
  return RootOf(answer, "Error", document).child_value("Code") ==
         std::string_view("InvalidRange");
}

}  // namespace

std::optional<Fault> FaultOfPut(const HttpAnswer& answer) {
  if (Is(answer, 200) && answer.has_etag) return std::nullopt;
  return FaultIn(answer);
}

std::optional<Fault> FaultOfCopy(const HttpAnswer& answer) {
  // The 200 is sent before the copy is made.
  pugi::xml_document document;
  if (Is(answer, 200) &&
      !RootOf(answer, "CopyObjectResult", document).empty()) {
    return std::nullopt;
  }
  return FaultIn(answer);
}

std::optional<Fault> FaultOfDelete(const HttpAnswer& answer) {
  if (Is(answer, 204) || (Is(answer, 200) && answer.body.empty())) {
    return std::nullopt;
  }
  Fault fault = FaultIn(answer);
  if (fault.kind == Kind::kNoSuchKey) return std::nullopt;
  return fault;
}

std::optional<Fault> FaultOfGet(HttpAnswer& answer, ByteRange range) {
  if (Is(answer, 206)) {
    if (CoversRange(answer, range)) return std::nullopt;
    return Fault{Kind::kPassing, "the answer is not the range asked for"};
  }
  if (Is(answer, 200)) {
    if (answer.has_etag &&
        (answer.is_framed || answer.body.size() == range.size)) {
      return std::nullopt;
    }
    // An object's own bytes must not pass for S3's word that it is missing.
    answer.body.clear();
  }
  if (Is(answer, 416) && EndsBefore(answer, range)) {
    answer.body.clear();
    return std::nullopt;
  }
  Fault fault = FaultIn(answer);
  if (fault.text.starts_with("HTTP 403 AccessDenied")) {
    fault.text += "; without s3:ListBucket, a missing object is refused too";
  }
  return fault;
}

std::optional<Fault> FaultOfList(const HttpAnswer& answer, Listing& listing) {
  pugi::xml_document document;
  const pugi::xml_node result = RootOf(answer, "ListBucketResult", document);
  if (!Is(answer, 200) || result.empty()) {
    Fault fault = FaultIn(answer);
    if (fault.kind != Kind::kNoSuchKey) return fault;
    return Fault{Kind::kLasting, fault.text};
  }
  listing = {.is_truncated = result.child("IsTruncated").text().as_bool(),
             .continuation_token = result.child_value("NextContinuationToken")};
  // Some services ignore the request to escape them.
  const bool is_escaped =
      result.child_value("EncodingType") == std::string_view("url");
  for (const pugi::xml_node& object : result.children("Contents")) {
    const char* const key = object.child_value("Key");
    listing.keys.push_back(is_escaped ? UnescapeKey(key) : key);
  }
  return std::nullopt;
}

}  // namespace firmlog::s3
