#include "command/arguments.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "command/values.h"

namespace firmlog::cli {
namespace {

using Characters = std::span<const std::string_view>;

constexpr auto kLongDashes =
    std::to_array<std::string_view>({"\u2010", "\u2011", "\u2012", "\u2013",
                                     "\u2014", "\u2015", "\u2212", "\uff0d"});
constexpr auto kCurlyQuotes = std::to_array<std::string_view>(
    {"\u2018", "\u2019", "\u201a", "\u201c", "\u201d", "\u201e"});
constexpr auto kOddSpaces = std::to_array<std::string_view>(
    {"\u00a0", "\u2007", "\u2009", "\u200b", "\u202f", "\u3000"});

bool TakeOneOf(Characters characters, std::string_view& text) {
  const auto found = std::ranges::find_if(
      characters, [text](std::string_view c) { return text.starts_with(c); });
  if (found != characters.end()) text.remove_prefix(found->size());
  return found != characters.end();
}

bool StartsWithOneOf(Characters characters, std::string_view text) {
  return TakeOneOf(characters, text);
}

// Whether it is an option or "--", but for a long dash.
bool IsPastedOption(std::string_view text) {
  bool pasted = false;
  for (;;) {
    if (TakeOneOf(kLongDashes, text)) {
      pasted = true;
    } else if (text.starts_with('-')) {
      text.remove_prefix(1);
    } else {
      break;
    }
  }
  return pasted && (text.empty() || absl::ascii_islower(text.front()));
}

// Whether one stands where the shell was meant to see a space.
bool HasOddSeparator(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    const bool first = rest.size() == text.size();
    if (!TakeOneOf(kOddSpaces, rest)) {
      rest.remove_prefix(1);
    } else if (first || rest.empty() || rest.starts_with('-') ||
               IsPastedOption(rest)) {
      return true;
    }
  }
  return false;
}

bool LooksLikeOption(std::string_view text) {
  return text.starts_with("--") ||
         (text.size() == 2 && text[0] == '-' && absl::ascii_isalpha(text[1]));
}

// Null if there is none. `option` is the one that takes it as its value.
const char* SlipIn(std::string_view text, std::string_view option) {
  if (!option.empty() && LooksLikeOption(text)) {
    return "is an option where a value belongs";
  }
  // Other values have a grammar, which trims or refuses it.
  const bool is_header = option.ends_with("-header");
  const bool is_free_text = is_header || option.ends_with("-grep") ||
                            option == "--key" || option == "--not-key";
  if (is_free_text && text.ends_with('\r')) {
    return "ends with a carriage return, as lines from Windows do";
  }
  if (option.empty() && text == "-") {
    return "does not mean standard input, which append reads by default";
  }
  // Text with a plain space was quoted on purpose.
  if (text.find(' ') != std::string_view::npos) return nullptr;
  if (IsPastedOption(text)) return "starts with a long dash, not with - or --";
  if (HasOddSeparator(text)) return "has a no-break space, not a plain one";
  const size_t equals = is_header ? text.find('=') : text.npos;
  if (StartsWithOneOf(kCurlyQuotes, text) ||
      (equals != text.npos &&
       StartsWithOneOf(kCurlyQuotes, text.substr(equals + 1)))) {
    return "has a curly quote, which the shell takes for text";
  }
  return nullptr;
}

}  // namespace

absl::Status CheckArguments(std::span<char* const> arguments,
                            const OptionNames& with_values) {
  std::string_view option;
  for (const std::string_view text : arguments) {
    if (option.empty() && text == "--") break;
    const bool joined = option.empty() && text.starts_with("--") &&
                        with_values.contains(text.substr(0, text.find('=')));
    if (const char* const slip = joined ? nullptr : SlipIn(text, option)) {
      // A token may have been given by mistake.
      const std::string_view shown =
          option == "--token-file" && !LooksLikeOption(text) ? "..." : text;
      return BadUsage(
          option.empty()
              ? absl::StrFormat("\"%s\" %s; if you mean it, put -- before it",
                                shown, slip)
              : absl::StrFormat("%s: \"%s\" %s; if you mean it, write %s=VALUE",
                                option, shown, slip, option));
    }
    option = with_values.contains(text) ? text : "";
  }
  return absl::OkStatus();
}

std::string NoteOnLookalikes(std::string_view text) {
  for (; !text.empty(); text.remove_prefix(1)) {
    if (StartsWithOneOf(kLongDashes, text)) return " (it has a long dash)";
    if (StartsWithOneOf(kCurlyQuotes, text)) return " (it has a curly quote)";
    if (StartsWithOneOf(kOddSpaces, text)) return " (it has a no-break space)";
  }
  return "";
}

}  // namespace firmlog::cli
