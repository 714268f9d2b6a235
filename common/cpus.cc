#include "common/cpus.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace firmlog {
namespace {

// No limit is "max" in version 2, and -1 in version 1.
double QuotaIn(const std::filesystem::path& cgroup) {
  double quota = 0;
  double period = 0;
  std::ifstream(cgroup / "cpu.max") >> quota >> period;
  std::ifstream(cgroup / "cpu.cfs_quota_us") >> quota;
  std::ifstream(cgroup / "cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? quota / period : kNoCpuQuota;
}

}  // namespace

double CpuQuota(const std::string& root) {
  double least = kNoCpuQuota;
  std::ifstream lines(root + "/proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    // "ID:CONTROLLERS:PATH", with no controllers in version 2.
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    std::filesystem::path cgroup = root + "/sys/fs/cgroup";
    if (absl::StrContains("," + fields[1] + ",", ",cpu,")) {
      cgroup /= "cpu";
    } else if (!fields[1].empty()) {
      continue;
    }
    // A container may have its own at the top, whatever the path says.
    least = std::min(least, QuotaIn(cgroup));
    for (const auto& name : std::filesystem::path(fields[2]).relative_path())
      least = std::min(least, QuotaIn(cgroup /= name));
  }
  return least;
}

unsigned UsableCpus() {
  static const unsigned count = [] {
    cpu_set_t allowed;
    // The first thread's, since another may be pinned.
    const double cpus =
        sched_getaffinity(getpid(), sizeof(allowed), &allowed) == 0
            ? CPU_COUNT(&allowed)
            : std::thread::hardware_concurrency();
    return static_cast<unsigned>(std::min(cpus, std::ceil(CpuQuota())));
  }();
  return count;
}

}  // namespace firmlog
