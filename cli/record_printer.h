// Records on standard output.

#ifndef FIRMLOG_CLI_RECORD_PRINTER_H_
#define FIRMLOG_CLI_RECORD_PRINTER_H_

#include <unistd.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cli/output.h"
#include "cli/text.h"
#include "firmlog/reader.h"
#include "firmlog/units.h"

namespace firmlog::cli {

// Prints records, one to a line.
class RecordPrinter {
 public:
  explicit RecordPrinter(bool json) : json_(json) {}

  absl::Status Print(std::span<const Record> records) {
    return cli::Print(Format(records));
  }

  // The text lasts until the next call.
  std::string_view Format(std::span<const Record> records) {
    text_.clear();
    ends_.clear();
    for (const Record& record : records) {
      if (json_) {
        AppendJson(record);
      } else if (terminal_) {
        AppendForTerminal(record.body, text_);
      } else {
        text_.append(record.body);
      }
      text_.push_back('\n');
      ends_.push_back(text_.size());
    }
    return text_;
  }

  // Where each record ends in that text.
  const std::vector<size_t>& ends() const { return ends_; }

 private:
  void AppendJson(const Record& record) {
    // The records of a batch share their time, and formatting it is slow.
    if (time_.empty() || record.time_unix_nanos != time_unix_nanos_) {
      time_unix_nanos_ = record.time_unix_nanos;
      time_ = FormatTime(time_unix_nanos_);
    }
    absl::StrAppend(&text_, "{\"lsn\":", record.lsn, ",\"time\":\"", time_,
                    "\",");
    AppendJsonBytes("body", record.body, text_);
    text_.push_back(',');
    AppendJsonBytes("key", record.key, text_);
    text_.append(",\"headers\":[");
    for (const Header& header : record.headers) {
      text_.append(&header == record.headers.data() ? "{" : ",{");
      AppendJsonBytes("name", header.name, text_);
      text_.push_back(',');
      AppendJsonBytes("value", header.value, text_);
      text_.push_back('}');
    }
    text_.append("]}");
  }

  const bool json_;
  const bool terminal_ = isatty(STDOUT_FILENO) != 0;
  std::string text_;
  std::vector<size_t> ends_;
  int64_t time_unix_nanos_ = 0;
  std::string time_;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_RECORD_PRINTER_H_
