// Refusing what a request says and this daemon does not understand.

#ifndef FIRMLOG_SERVER_WIRE_KNOWN_FIELDS_H_
#define FIRMLOG_SERVER_WIRE_KNOWN_FIELDS_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace firmlog::server {

// `where` names the message that has the field.
[[gnu::cold]] absl::Status UnknownField(std::string_view where,
                                        uint64_t number);

// Refuses an unknown field or enum value, at any depth.
absl::Status CheckFieldsAreKnown(const google::protobuf::Message& message);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_WIRE_KNOWN_FIELDS_H_
