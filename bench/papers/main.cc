// The measuring half of bench/papers/run.

#include <cpuid.h>

#include <cstdio>
#include <exception>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "bench/papers/experiments.h"

namespace firmlog::bench {
namespace {

int RunPapers(const std::vector<std::string>& arguments) {
  if (arguments == std::vector<std::string>{"check"}) {
    CheckPages();
    CheckLogs();
    CheckInPlace();
    CheckInterleaving();
    return 0;
  }
  const std::map<std::string, void (*)(const Plan&)> experiments = {
      {"pages", MeasurePages},      {"logs", MeasureLogs},
      {"in-place", MeasureInPlace}, {"interleaving", MeasureInterleaving},
      {"files", MeasureFiles},      {"pmdk", MeasurePmdk},
      {"commits", MeasureCommits}};
  Plan plan;
  if (arguments.size() != 5 || !experiments.contains(arguments[0]) ||
      !absl::SimpleAtoi(arguments[1], &plan.rounds) || plan.rounds < 1 ||
      plan.rounds > 9 || !absl::SimpleAtoi(arguments[2], &plan.percent) ||
      plan.percent < 1 || plan.percent > 100) {
    std::fputs(
        "Usage: papers_bench check\n"
        "       papers_bench EXPERIMENT ROUNDS(1-9) PERCENT(1-100) MEMORY_DIR "
        "DISK_DIR\n"
        "It leaves files in the directories. Use bench/papers/run.\n",
        stderr);
    return 2;
  }
  plan.memory = arguments[3];
  plan.disk = arguments[4];
  auto dax = pmem::OpenMedium(pmem::MediumKind::kDax, plan.memory);
  plan.medium = Must(
      dax.ok() ? std::move(dax)
               : pmem::OpenMedium(pmem::MediumKind::kEmulated, plan.memory));
  experiments.at(arguments[0])(plan);
  return 0;
}

}  // namespace
}  // namespace firmlog::bench

int main(int argc, char** argv) {
  unsigned features = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 0, &unused, &features, &unused, &unused);
  if ((features & bit_AVX2) == 0 || (features & bit_CLWB) == 0) {
    std::fputs("papers_bench: this CPU lacks AVX2 or CLWB\n", stderr);
    return 77;
  }
  try {
    return firmlog::bench::RunPapers({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "papers_bench: %s\n", error.what());
    return 1;
  }
}
