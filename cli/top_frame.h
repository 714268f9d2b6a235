// What `firmlog top` shows for one interval.

#ifndef FIRMLOG_CLI_TOP_FRAME_H_
#define FIRMLOG_CLI_TOP_FRAME_H_

#include <string>
#include <vector>

#include "cli/leader_finder.h"
#include "cli/scrape.h"
#include "command/output.h"

namespace firmlog::cli {

struct TopInterval {
  const Sighting& daemon;
  const Scrape& now;
  Scrape growth;
  double seconds = 0;
};

struct TopLine {
  std::string text;  // It cannot drive a terminal.
  bool stands_out = false;
};

// For people. What matters most comes first, since a screen may cut it short.
std::vector<TopLine> TopLines(const TopInterval& interval);
// For --json.
Fields TopFields(const TopInterval& interval);

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_TOP_FRAME_H_
