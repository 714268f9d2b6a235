// The files that a segment may have.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_SEGMENT_FORM_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_SEGMENT_FORM_H_

#include <array>
#include <cstdint>

namespace firmlog::engine {

// Reads try them in this order.
enum class Form : uint8_t { kPlain, kCompressed, kStub };
inline constexpr std::array kForms = {Form::kPlain, Form::kCompressed,
                                      Form::kStub};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_SEGMENT_FORM_H_
