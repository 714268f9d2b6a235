// Decompression, as Kafka's producers frame it.

#ifndef FIRMLOG_SERVER_KAFKA_PROTOCOL_CODECS_H_
#define FIRMLOG_SERVER_KAFKA_PROTOCOL_CODECS_H_

#include <cstddef>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"

namespace firmlog::kafka {

// Returns what `codec`, from a batch's attributes, makes of `compressed`: a
// view of that or of `room`. More than fits there is kMessageTooLarge.
absl::StatusOr<std::string_view> Decompress(int codec,
                                            std::string_view compressed,
                                            std::span<char> room);

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_PROTOCOL_CODECS_H_
