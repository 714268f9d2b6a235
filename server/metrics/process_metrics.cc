#include <unistd.h>

#include <chrono>
#include <ctime>
#include <fstream>

#include "server/metrics/collectors.h"

namespace firmlog::server {
namespace {

// Set as the program is loaded, and so before recovery.
const std::chrono::duration<double> kProcessStart =
    std::chrono::system_clock::now().time_since_epoch();

}  // namespace

void CollectProcess(Sheet& sheet) {
  sheet.Gauge("process_start_time_seconds",
              "When the daemon started, since the Unix epoch.",
              kProcessStart.count());
  sheet.Counter("process_cpu_seconds_total",
                "User and system CPU time, polling included.",
                static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  double mapped_pages = 0;
  double resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages) {
    sheet.Gauge("process_resident_memory_bytes", "Resident memory.",
                resident_pages * sysconf(_SC_PAGESIZE));
  }
}

}  // namespace firmlog::server
