// Arbitrary bytes as JSON, and as text that cannot drive a terminal.

#ifndef FIRMLOG_COMMAND_TEXT_H_
#define FIRMLOG_COMMAND_TEXT_H_

#include <string>
#include <string_view>

namespace firmlog::cli {

// Appends "NAME":"BYTES" if the bytes are UTF-8, else "NAME_base64":"BASE64".
// `name` must need no escaping.
void AppendJsonBytes(std::string_view name, std::string_view bytes,
                     std::string& out);

// Appends the bytes, with \xNN for each that is not UTF-8 or is part of a
// control character other than tab.
void AppendForTerminal(std::string_view bytes, std::string& out);

// The bytes as one word of a shell's command line.
std::string ShellWord(std::string_view bytes);

}  // namespace firmlog::cli

#endif  // FIRMLOG_COMMAND_TEXT_H_
