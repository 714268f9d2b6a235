// What S3's answers mean. Any of them may come from something else, such as a
// proxy, and so none is believed for its status alone.

#ifndef FIRMLOG_SERVER_S3_ANSWERS_H_
#define FIRMLOG_SERVER_S3_ANSWERS_H_

#include <optional>
#include <string>
#include <vector>

#include "server/s3/http.h"

namespace firmlog::s3 {

struct Fault {
  enum class Kind { kPassing, kLasting, kNoSuchKey };

  Kind kind = Kind::kLasting;
  std::string text;  // With the server's words, as they came.
};

struct Listing {
  std::vector<std::string> keys;
  bool is_truncated = false;
  std::string continuation_token;
};

// Each gives nothing if the request has succeeded.
std::optional<Fault> FaultOfPut(const HttpAnswer& answer);
std::optional<Fault> FaultOfCopy(const HttpAnswer& answer);
std::optional<Fault> FaultOfDelete(const HttpAnswer& answer);
// The body is then the object's bytes within `range`.
std::optional<Fault> FaultOfGet(HttpAnswer& answer, ByteRange range);
std::optional<Fault> FaultOfList(const HttpAnswer& answer, Listing& listing);

}  // namespace firmlog::s3

#endif  // FIRMLOG_SERVER_S3_ANSWERS_H_
