#include "server/engine/match/required_literals.h"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "absl/strings/ascii.h"
#include "re2/filtered_re2.h"

namespace firmlog::engine {
namespace {

// Choosing among them takes time in proportion to the square of this.
constexpr size_t kMaxAtoms = 512;

std::string LongestAsciiRun(std::string_view text) {
  std::string_view longest;
  size_t begin = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!absl::ascii_isascii(text[i])) {
      begin = i + 1;
    } else if (i + 1 - begin > longest.size()) {
      longest = text.substr(begin, i + 1 - begin);
    }
  }
  return std::string(longest);
}

}  // namespace

// RE2 names some strings, its atoms, and says of any set of them whether a text
// with just those could match. A set that could not is grown from the shortest
// atom up. Every match then has one of the atoms that did not fit in.
std::vector<std::string> RequiredLiterals(const RE2& regex) {
  re2::FilteredRE2 filter(/*min_atom_len=*/1);
  int id = 0;
  filter.Add(regex.pattern(), regex.options(), &id);
  std::vector<std::string> atoms;
  filter.Compile(&atoms);
  std::vector<int> harmless;
  const auto could_match = [&] {
    std::vector<int> regexes;
    filter.AllPotentials(harmless, &regexes);
    return !regexes.empty();
  };
  if (atoms.size() > kMaxAtoms || could_match()) return {};

  std::ranges::transform(atoms, atoms.begin(), LongestAsciiRun);
  std::vector<int> order(atoms.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int atom) { return atoms[atom].size(); });
  std::vector<std::string> required;
  for (const int atom : order) {
    harmless.push_back(atom);
    if (!could_match()) continue;
    harmless.pop_back();
    if (atoms[atom].empty()) return {};
    required.push_back(atoms[atom]);
  }
  return required;
}

}  // namespace firmlog::engine
