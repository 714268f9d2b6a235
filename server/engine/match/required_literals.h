// What every match of a regular expression must contain.

#ifndef FIRMLOG_SERVER_ENGINE_MATCH_REQUIRED_LITERALS_H_
#define FIRMLOG_SERVER_ENGINE_MATCH_REQUIRED_LITERALS_H_

#include <string>
#include <vector>

#include "re2/re2.h"

namespace firmlog::engine {

// Strings of ASCII, as long as can be had, of which each match contains one if
// case is ignored. Empty if it finds no such strings. `regex` is valid.
std::vector<std::string> RequiredLiterals(const RE2& regex);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_MATCH_REQUIRED_LITERALS_H_
