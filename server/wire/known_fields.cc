#include "server/wire/known_fields.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <google/protobuf/unknown_field_set.h>

#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "pmem/check.h"

namespace firmlog::server {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// `index` counts only in a repeated field.
absl::Status CheckValueIsKnown(const Message& message,
                               const FieldDescriptor* field, int index) {
  const auto& values = *message.GetReflection();
  if (field->message_type() != nullptr) {
    return CheckFieldsAreKnown(
        field->is_repeated() ? values.GetRepeatedMessage(message, field, index)
                             : values.GetMessage(message, field));
  }
  if (field->enum_type() == nullptr) return absl::OkStatus();
  const int value = field->is_repeated()
                        ? values.GetRepeatedEnumValue(message, field, index)
                        : values.GetEnumValue(message, field);
  if (field->enum_type()->FindValueByNumber(value) != nullptr) {
    return absl::OkStatus();
  }
  return Refusal(
      Reason::kInvalidArgument,
      absl::StrFormat("%s (field %d of %s) has the unknown value %d: this "
                      "daemon may be older than the client",
                      field->name(), field->number(),
                      message.GetDescriptor()->name(), value));
}

}  // namespace

absl::Status UnknownField(std::string_view where, uint64_t number) {
  return Refusal(Reason::kInvalidArgument,
                 absl::StrFormat("%s has field %d, which this daemon does not "
                                 "know: it may be older than the client",
                                 std::string(where), number));
}

absl::Status CheckFieldsAreKnown(const Message& message) {
  const auto& values = *message.GetReflection();
  if (const auto& unknown = values.GetUnknownFields(message);
      !unknown.empty()) {
    return UnknownField(std::string(message.GetDescriptor()->name()),
                        unknown.field(0).number());
  }
  std::vector<const FieldDescriptor*> present;
  values.ListFields(message, &present);
  for (const FieldDescriptor* const field : present) {
    const int count =
        field->is_repeated() ? values.FieldSize(message, field) : 1;
    for (int i = 0; i < count; ++i) {
      FIRMLOG_RETURN_IF_ERROR(CheckValueIsKnown(message, field, i));
    }
  }
  return absl::OkStatus();
}

}  // namespace firmlog::server
