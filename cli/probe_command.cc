// firmlog probe: what a directory's storage can do. The tests are those of van
// Renen et al., "Building blocks for persistent memory", 2020, section 2.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <future>
#include <latch>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "cli/commands.h"
#include "cli/paths.h"
#include "cli/probe_device.h"
#include "command/output.h"
#include "common/cpus.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/bytes.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

using ProbeClock = std::chrono::steady_clock;

constexpr size_t kLargestTransfer = 1 << 20;

struct ProbeOptions {
  std::string directory;
  pmem::MediumKind medium = pmem::MediumKind::kAuto;
  uint64_t bytes = 256 << 20;
  uint64_t threads = 0;  // Unless it is given.
  std::chrono::nanoseconds duration = std::chrono::seconds(10);
};

enum class Pattern : uint8_t { kSame, kSequential, kRandom };

// Threads that each make one transfer after another.
struct ProbeWork {
  std::string_view method;
  Pattern pattern = Pattern::kSame;
  size_t bytes = 0;
  size_t threads = 1;
};

// A line of the results.
struct ProbeCase {
  std::string_view test;
  ProbeWork measured;
  std::optional<ProbeWork> beside;
};

std::string NameOf(Pattern pattern) {
  if (pattern == Pattern::kSame) return "same";
  return pattern == Pattern::kSequential ? "sequential" : "random";
}

std::vector<ProbeCase> ListProbeCases(const ProbeDevice& device, size_t unit,
                                      size_t max_threads) {
  using enum Pattern;
  std::vector<ProbeCase> cases;
  const std::vector<std::string_view> methods = device.Methods();
  for (const std::string_view method : methods) {
    for (const Pattern pattern : {kSame, kSequential, kRandom}) {
      cases.push_back({"barrier", {method, pattern, unit}});
    }
  }
  // Optane works in blocks of 256 bytes.
  for (const size_t bytes : {64, 128, 256, 1024, 4096, 65536, 1 << 20}) {
    for (size_t step = 1; bytes >= unit && step < 2 * max_threads; step *= 2) {
      cases.push_back(
          {"bandwidth",
           {methods[0], kRandom, bytes, std::min(step, max_threads)}});
    }
  }
  const ProbeWork log = {methods[0], kSequential, unit};
  const ProbeWork scan = {ProbeDevice::kRead, kSequential, kLargestTransfer};
  const ProbeWork lookups = {ProbeDevice::kRead, kRandom, unit};
  cases.push_back({"interference", log});
  cases.push_back({"interference", log, scan});
  cases.push_back({"interference", log, lookups});
  for (const ProbeWork& reader : {scan, lookups}) {
    cases.push_back({"interference", reader});
    cases.push_back({"interference", reader, log});
  }
  return cases;
}

// One thread's part of a case.
class ProbeThread {
 public:
  ProbeThread(Transfer transfer, const ProbeWork& work, uint64_t file_bytes)
      : transfer_(std::move(transfer)),
        work_(work),
        places_(file_bytes / work.bytes),
        buffer_(work.bytes) {
    std::ranges::generate(buffer_.span(), std::ref(random_));
  }

  // Returns transfers a second. It makes at least one.
  absl::StatusOr<double> Run(std::chrono::nanoseconds duration) {
    const std::span<char> bytes = buffer_.span().first(work_.bytes);
    // The clock costs as much as a part of a small transfer.
    const size_t between_clocks =
        std::max<size_t>(pmem::kBlockBytes / bytes.size(), 1);
    const uint64_t step = work_.pattern == Pattern::kSequential ? 1 : 0;
    uint64_t place = random_() % places_;
    uint64_t done = 0;
    const auto start = ProbeClock::now();
    std::chrono::duration<double> spent{};
    for (; spent < duration; spent = ProbeClock::now() - start) {
      for (size_t i = 0; i < between_clocks; ++i, ++done) {
        FIRMLOG_RETURN_IF_ERROR(transfer_(place * bytes.size(), bytes));
        if (work_.pattern == Pattern::kRandom) {
          // It depends on what was read, so that reads cannot overlap.
          place = (random_() + static_cast<uint8_t>(bytes[0])) % places_;
        } else {
          place = place + step == places_ ? 0 : place + step;
        }
      }
    }
    return static_cast<double>(done) / spent.count();
  }

 private:
  Transfer transfer_;
  ProbeWork work_;
  uint64_t places_;
  pmem::BlockBuffer buffer_;
  std::mt19937_64 random_{std::random_device()()};
};

// Returns the measured threads' transfers a second, in all.
absl::StatusOr<double> RunProbeCase(ProbeDevice& device, const ProbeCase& probe,
                                    std::chrono::nanoseconds duration) {
  std::vector<ProbeWork> works(probe.measured.threads, probe.measured);
  if (probe.beside) works.push_back(*probe.beside);
  std::vector<ProbeThread> threads;
  for (const ProbeWork& work : works) {
    FIRMLOG_ASSIGN_OR_RETURN(Transfer transfer, device.Open(work.method));
    threads.emplace_back(std::move(transfer), work, device.size());
  }
  std::latch ready(std::ssize(threads));
  std::vector<std::future<absl::StatusOr<double>>> runs(threads.size());
  for (size_t i = 0; i < threads.size(); ++i) {
    runs[i] = std::async(std::launch::async, [&, i] {
      ready.arrive_and_wait();
      return threads[i].Run(duration);
    });
  }
  double total = 0;
  for (size_t i = 0; i < runs.size(); ++i) {
    FIRMLOG_ASSIGN_OR_RETURN(const double rate, runs[i].get());
    if (i < probe.measured.threads) total += rate;
  }
  return total;
}

Fields ProbeRow(const ProbeCase& probe, double rate) {
  const ProbeWork& work = probe.measured;
  std::string beside;
  if (probe.beside) {
    beside = NameOf(probe.beside->pattern) +
             (probe.beside->method == ProbeDevice::kRead ? "-read" : "-write");
  }
  return {Field::Text("test", probe.test),
          Field::Text("method", work.method),
          Field::Text("pattern", NameOf(work.pattern)),
          Field::Size("bytes", work.bytes),
          Field::Number("threads", work.threads),
          Field::Text("beside", beside),
          Field::Number("mean_ns", std::llround(1e9 * work.threads / rate)),
          Field::Decimal("megabytes_per_second", rate * work.bytes / 1e6)};
}

absl::Status RunProbe(const Globals& globals, const ProbeOptions& options) {
  const std::string& directory = options.directory;
  if (options.bytes < ProbeDevice::kMinBytes) {
    return BadUsage("--size: the least is " +
                    FormatSize(ProbeDevice::kMinBytes));
  }
  if (std::error_code error; !std::filesystem::is_directory(directory, error)) {
    return BadUsage("cannot probe " + Quote(directory) + ": " +
                    (error ? error.message() : "it is not a directory"));
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto medium,
                           pmem::OpenMedium(options.medium, directory));
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto device,
      ProbeDevice::Create(*medium, directory, options.bytes, options.duration));
  const pmem::MediumTraits& traits = medium->traits();
  FIRMLOG_RETURN_IF_ERROR(PrintFields(
      globals,
      {Field::Text("medium", traits.name),
       Field::Text("survives",
                   traits.survives_power_loss ? "power loss" : "process crash"),
       Field::Text("remark", traits.remark),
       Field::Size("file_bytes", device->size())}));

  const std::vector<ProbeCase> cases = ListProbeCases(
      *device, traits.unit_bytes,
      options.threads != 0 ? options.threads : std::min(UsableCpus(), 8U));
  const std::chrono::nanoseconds each =
      options.duration / std::ssize(cases) + std::chrono::nanoseconds(1);
  std::vector<Fields> rows;
  for (const ProbeCase& probe : cases) {
    FIRMLOG_ASSIGN_OR_RETURN(const double rate,
                             RunProbeCase(*device, probe, each));
    rows.push_back(ProbeRow(probe, rate));
    if (&probe != &cases.back() && (&probe)[1].test == probe.test) continue;
    if (!globals.json) FIRMLOG_RETURN_IF_ERROR(Print("\n"));
    FIRMLOG_RETURN_IF_ERROR(
        PrintTable(globals, std::exchange(rows, {}),
                   {"test", "method", "pattern", "bytes", "threads", "beside",
                    "mean_ns", "megabytes_per_second"}));
  }
  return absl::OkStatus();
}

}  // namespace

void AddProbeCommand(Command& program) {
  Command& probe = program.Add(
      "probe", "Measure the storage under a directory; needs no daemon");
  ProbeOptions& options = probe.Runs(RunProbe);
  probe.Argument("DIR", "Where a journal would be; nothing is left in it",
                 Checked(options.directory, CheckPath));
  probe.Option("--medium", "KIND",
               "auto, dax, block or emulated, as for firmlogd (default: auto)",
               Into(options.medium, ParseMediumKind));
  probe.Option("--size", "SIZE", "Of the scratch file (default: 256MiB)",
               Into(options.bytes, ParseSize));
  probe.Option(
      "--threads", "N", "The most writers to try (default: the CPUs, up to 8)",
      Into(options.threads,
           [](std::string_view text) { return ParseNumberIn(text, 1, 256); }));
  probe.Option("--duration", "DURATION",
               "How long to measure, in all (default: 10s)",
               Into(options.duration, ParsePositiveWait));
}

}  // namespace firmlog::cli
