// Results, on standard output, and messages, on standard error. But for Say(),
// for the main thread only.

#ifndef FIRMLOG_COMMAND_OUTPUT_H_
#define FIRMLOG_COMMAND_OUTPUT_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "command/globals.h"

namespace firmlog::cli {

// Writes to standard output, unbuffered, and leaves in `bytes` what it could
// not write.
absl::Status WriteOut(std::string_view& bytes);
absl::Status Print(std::string_view text);
// If standard output is a file, makes what was written durable.
absl::Status SyncOut();
// The failure of a write whose reader has gone away.
absl::Status BrokenPipe();

// Writes lines to standard error.
void Say(std::string_view message);
// The same failure, with a further line in its message.
absl::Status WithNote(const absl::Status& status, std::string_view note);
// `status` with the command that creates `log`, if it is of a missing log.
absl::Status WithWayToCreate(const absl::Status& status, const Globals& globals,
                             const std::string& log);
// `status` with a warning, if its request may have taken effect even so.
absl::Status WithOutcome(const absl::Status& status);

// A line on standard error that is rewritten in place and erased at the end.
// It shows only on a terminal, and only once the work has taken a moment.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // Whether it is time to call Show() again.
  bool Due() const;
  void Show(std::string_view text);

 private:
  std::chrono::steady_clock::time_point due_;
};

// One named value of a result, in both forms.
struct Field {
  static Field Number(std::string_view name, uint64_t value);
  static Field Decimal(std::string_view name, double value);
  static Field Size(std::string_view name, uint64_t bytes);
  static Field Flag(std::string_view name, bool value);
  static Field Text(std::string_view name, std::string_view value);
  // 0 means never.
  static Field Time(std::string_view name, int64_t unix_nanos);
  // For JSON alone: an array of objects.
  static Field List(std::string_view name,
                    const std::vector<std::vector<Field>>& items);

  // The same field, with other words for people.
  Field Shown(std::string_view words) &&;

  std::string name;
  std::string text;
  std::string json;  // "name":value
};
using Fields = std::vector<Field>;

enum class Heading : uint8_t { kShown, kLeftOut };

// Each of these prints a JSON object per result under --json. Otherwise:
// ... a line for each field.
absl::Status PrintFields(const Globals& globals, const Fields& fields);
// ... `text` alone, on a line unless it is empty.
absl::Status PrintBrief(const Globals& globals, const Fields& fields,
                        std::string_view text = "");
// ... the named fields, as columns under a heading.
absl::Status PrintTable(const Globals& globals, const std::vector<Fields>& rows,
                        const std::vector<std::string_view>& columns,
                        Heading heading = Heading::kShown);

}  // namespace firmlog::cli

#endif  // FIRMLOG_COMMAND_OUTPUT_H_
