#include "server/daemon/environment.h"

#include <unistd.h>

#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "firmlog/names.h"

namespace firmlog::server {
namespace {

constexpr absl::string_view kVariablePrefix = "FIRMLOGD_";

// Kubernetes sets these for a service whose name starts as ours does.
bool DescribesAService(const std::string& variable) {
  return absl::StrContains(variable + "_", "_PORT_") ||
         variable.ends_with("_SERVICE_HOST");
}

}  // namespace

std::vector<Assignment> AssignmentsInEnvironment() {
  std::vector<Assignment> assignments;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!absl::StartsWithIgnoreCase(*entry, kVariablePrefix)) continue;
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    const auto& [variable, value] = parts;
    if (value.empty() || DescribesAService(variable)) continue;
    const std::string name = absl::StrReplaceAll(
        absl::AsciiStrToLower(variable.substr(kVariablePrefix.size())),
        {{"_", "-"}});
    assignments.push_back({name, value, "the variable " + Quote(variable)});
  }
  return assignments;
}

}  // namespace firmlog::server
