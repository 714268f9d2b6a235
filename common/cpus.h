// How much CPU this process may use, which in a container is not the host's.

#ifndef FIRMLOG_COMMON_CPUS_H_
#define FIRMLOG_COMMON_CPUS_H_

#include <limits>
#include <string>

namespace firmlog {

inline constexpr double kNoCpuQuota = std::numeric_limits<double>::infinity();

// In CPUs: the least of the limits on this process's cgroup and on those above
// it, of either version. Tests give another `root` than that of the files.
double CpuQuota(const std::string& root = "");

// The CPUs that it could run on at the first call, or its quota rounded up if
// that is less.
unsigned UsableCpus();

}  // namespace firmlog

#endif  // FIRMLOG_COMMON_CPUS_H_
