// What the benchmarks of pmem/ share.

#ifndef FIRMLOG_BENCH_PMEM_BENCH_H_
#define FIRMLOG_BENCH_PMEM_BENCH_H_

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <map>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

#include "bench/must.h"
#include "benchmark/benchmark.h"

namespace firmlog::bench {

// A directory in /dev/shm that is removed on destruction.
class MemoryDirectory {
 public:
  MemoryDirectory() {
    if (mkdtemp(path_.data()) == nullptr) {
      throw std::runtime_error("cannot create " + path_);
    }
  }
  MemoryDirectory(const MemoryDirectory&) = delete;
  MemoryDirectory& operator=(const MemoryDirectory&) = delete;
  ~MemoryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_ = "/dev/shm/firmlog-bench-XXXXXX";
};

// Prints as usual, and keeps the results for a table of ratios.
class MedianReporter : public benchmark::ConsoleReporter {
 public:
  MedianReporter() : ConsoleReporter(OO_None) {}

  void ReportRuns(const std::vector<Run>& runs) override {
    ConsoleReporter::ReportRuns(runs);
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      const std::string name =
          run.run_name.function_name + "/" + run.run_name.args + "/";
      samples_[name].push_back(run.GetAdjustedRealTime());
      for (const auto& [counter, value] : run.counters) {
        samples_[name + counter].push_back(value);
      }
    }
  }

  // Over the repetitions, of the time or else of a counter. NaN if it never
  // ran.
  double Median(const std::string& function, int64_t argument,
                const std::string& counter = "") {
    std::vector<double>& samples =
        samples_[function + "/" + std::to_string(argument) + "/" + counter];
    if (samples.empty()) return std::numeric_limits<double>::quiet_NaN();
    std::ranges::sort(samples);
    return samples[samples.size() / 2];
  }

 private:
  std::map<std::string, std::vector<double>> samples_;
};

// The body of main(): `run` registers the benchmarks and runs them.
inline int BenchmarkMain(int argc, char** argv, void (*run)()) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    run();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    return 1;
  }
  return 0;
}

}  // namespace firmlog::bench

#endif  // FIRMLOG_BENCH_PMEM_BENCH_H_
