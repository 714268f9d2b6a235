// Slips in a command line that would otherwise pass for data.

#ifndef FIRMLOG_COMMAND_ARGUMENTS_H_
#define FIRMLOG_COMMAND_ARGUMENTS_H_

#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace firmlog::cli {

using OptionNames = std::set<std::string, std::less<>>;

// Refuses what a word processor has made of dashes, quotes and spaces, and an
// option in place of a value. It leaves alone what follows "--", and the value
// in "--option=value".
absl::Status CheckArguments(std::span<char* const> arguments,
                            const OptionNames& with_values);

// For the end of a complaint about `text`: names a character in it that looks
// like another. Empty if it has none.
std::string NoteOnLookalikes(std::string_view text);

}  // namespace firmlog::cli

#endif  // FIRMLOG_COMMAND_ARGUMENTS_H_
