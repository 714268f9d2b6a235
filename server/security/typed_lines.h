// The lines of the access file and of the config file, as people type them.

#ifndef FIRMLOG_SERVER_SECURITY_TYPED_LINES_H_
#define FIRMLOG_SERVER_SECURITY_TYPED_LINES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace firmlog::security {

struct TypedLine {
  int number = 0;
  std::string text;  // Not empty, and WithoutBlanks().
};

// Leaves out blank lines and those that start with "#". Lines end with LF, CRLF
// or CR. An error names its line but never quotes it.
absl::StatusOr<std::vector<TypedLine>> SplitTypedLines(const std::string& text);

// Web pages and word processors leave no-break and zero-width spaces, and
// joined files have a byte-order mark in the middle. These two allow for that.
absl::string_view WithoutBlanks(absl::string_view text);
std::vector<std::string> TypedWords(absl::string_view text);

// In any of the usual notations.
bool StartsAComment(absl::string_view word);
// Curly quotes, long dashes and the like.
bool HasTypography(absl::string_view text);

}  // namespace firmlog::security

#endif  // FIRMLOG_SERVER_SECURITY_TYPED_LINES_H_
