// Records on standard output.

#ifndef FIRMLOG_CLI_RECORD_PRINTER_H_
#define FIRMLOG_CLI_RECORD_PRINTER_H_

#include <unistd.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "command/output.h"
#include "command/text.h"
#include "firmlog/reader.h"
#include "firmlog/units.h"

namespace firmlog::cli {

// Prints records, one to a line.
class RecordPrinter {
 public:
  // With `shows_time`, a plain line starts with its record's time.
  explicit RecordPrinter(bool json, bool shows_time = false)
      : json_(json), shows_time_(shows_time) {}

  absl::Status Print(std::span<const Record> records) {
    return cli::Print(Format(records));
  }

  // The text lasts until the next call.
  std::string_view Format(std::span<const Record> records) {
    text_.clear();
    ends_.clear();
    for (const Record& record : records) {
      Add(record, "");
      ends_.push_back(text_.size());
    }
    return text_;
  }

  // Where each record ends in that text.
  const std::vector<size_t>& ends() const { return ends_; }

  // Keeps a record for Flush(). Its lines name `log`, unless that is empty.
  void Add(const Record& record, const std::string& log) {
    if (json_) {
      AppendJson(record, log);
    } else {
      AppendPlain(record, log);
    }
    text_.push_back('\n');
  }

  absl::Status Flush() {
    absl::Status status = cli::Print(text_);
    text_.clear();
    return status;
  }

 private:
  // The records of a batch share their time, and formatting it is slow.
  const std::string& TimeOf(const Record& record) {
    if (time_.empty() || record.time_unix_nanos != time_unix_nanos_) {
      time_unix_nanos_ = record.time_unix_nanos;
      time_ = FormatTime(time_unix_nanos_);
    }
    return time_;
  }

  void AppendPlain(const Record& record, const std::string& log) {
    const auto label = [&] {
      if (shows_time_) text_.append(TimeOf(record)).push_back(' ');
      if (!log.empty()) text_.append(log).push_back(' ');
    };
    label();
    std::string_view rest = record.body;
    if (terminal_) return AppendForTerminal(rest, text_);
    // Or a body's later lines could pass for those of another log or time.
    while (shows_time_ || !log.empty()) {
      const size_t end = rest.find('\n');
      if (end == std::string_view::npos) break;
      text_.append(rest.substr(0, end + 1));
      rest.remove_prefix(end + 1);
      label();
    }
    text_.append(rest);
  }

  void AppendJson(const Record& record, const std::string& log) {
    text_.push_back('{');
    if (!log.empty()) absl::StrAppend(&text_, "\"log\":\"", log, "\",");
    absl::StrAppend(&text_, "\"lsn\":", record.lsn, ",\"time\":\"",
                    TimeOf(record), "\",");
    if (const auto& time = record.writer_time_unix_nanos) {
      absl::StrAppend(&text_, "\"writer_time\":\"", FormatTime(*time), "\",");
    }
    if (record.has_nulls) text_.append("\"has_nulls\":true,");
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
  const bool shows_time_;
  const bool terminal_ = isatty(STDOUT_FILENO) != 0;
  std::string text_;
  std::vector<size_t> ends_;
  int64_t time_unix_nanos_ = 0;
  std::string time_;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_RECORD_PRINTER_H_
