// The ring against the limits of this machine, measured in turn in one run.
//
//   ring_bench [latency] [block] [paced] [idle] [dedup]      (default: all)
//   ring_bench metrics       (needs firmlogd_unmetered: docs/performance.md)
//
// The daemon is this build's firmlogd, with its store under $TMPDIR. An
// emulated journal is in /dev/shm: on a disk, each write-back would make its
// pages fault again, which those of persistent memory never do.

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "bench/ring_baselines.h"
#include "firmlog.h"
#include "firmlog/client.h"
#include "tests/support/daemon.h"

namespace firmlog::bench {
namespace {

using namespace std::chrono_literals;

constexpr size_t kRecordBytes = 128;
constexpr int kInFlight = 64;
constexpr int kRounds = 9;
constexpr Clock::duration kRound = 200ms;
constexpr int64_t kPatienceNanos = 10'000'000'000;
constexpr char kLog[] = "bench";

template <typename T>
T ValueOrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// A daemon with a log whose quota keeps the archive at work and the disk clear.
class Rig {
 public:
  explicit Rig(const std::string& medium, std::vector<std::string> flags = {},
               const std::string& program = "firmlogd")
      : daemon_(DaemonOptions(medium, std::move(flags), program)),
        client_(Connect()) {
    ValueOrThrow(client_->CreateLog(kLog, {.max_bytes = uint64_t{256} << 20}));
  }

  test::TestDaemon& daemon() { return daemon_; }
  std::unique_ptr<Client> Connect() const {
    return ValueOrThrow(Client::Connect(daemon_.ring_address()));
  }

  void Append() { ValueOrThrow(client_->Append(kLog, body_)); }

  // Records a second through the C++ client.
  double PipelinedRate(Clock::duration length) {
    std::vector<AppendFuture> window(kInFlight);
    for (AppendFuture& slot : window) slot = client_->AppendAsync(kLog, body_);
    const double rate = RatePerSecond(length, [&] {
      for (AppendFuture& slot : window) {
        ValueOrThrow(slot.Wait());
        slot = client_->AppendAsync(kLog, body_);
      }
      return kInFlight;
    });
    for (AppendFuture& slot : window) ValueOrThrow(slot.Wait());
    return rate;
  }

 private:
  test::DaemonOptions DaemonOptions(const std::string& medium,
                                    std::vector<std::string> flags,
                                    const std::string& program) const {
    if (medium == "emulated")
      flags.push_back("--journal=" + memory_ / "journal");
    return {.medium = medium,
            .journal_size = "256MiB",
            .flags = std::move(flags),
            .program = program};
  }

  const test::TempDir memory_{"/dev/shm"};
  test::TestDaemon daemon_;
  const std::unique_ptr<Client> client_;
  const std::string body_ = std::string(kRecordBytes, 'x');
};

// Through the C API, which never merges: each record is a request of its own.
class RawRing {
 public:
  // An empty `producer` means no deduplication.
  RawRing(Rig& rig, std::string producer) : producer_(std::move(producer)) {
    if (firmlog_attach(rig.daemon().socket_path().c_str(), FIRMLOG_DEFAULT_SPIN,
                       kPatienceNanos, &ring_, results_.data()) != FIRMLOG_OK) {
      throw std::runtime_error(results_[0].message);
    }
    record_.Add(std::string(kRecordBytes, 'x')).IgnoreError();
  }
  RawRing(const RawRing&) = delete;
  RawRing& operator=(const RawRing&) = delete;
  ~RawRing() { firmlog_detach(ring_); }

  void Append() {
    Submit(1);
    Reap();
  }

  double PipelinedRate(Clock::duration length) {
    Submit(kInFlight);
    const double rate = RatePerSecond(length, [&] {
      const int answered = Reap();
      Submit(answered);
      return answered;
    });
    for (int left = kInFlight; left > 0;) left -= Reap();
    return rate;
  }

 private:
  void Submit(int count) {
    for (int i = 0; i < count; ++i) {
      const firmlog_batch batch = {
          .log = kLog,
          .log_size = sizeof(kLog) - 1,
          .producer = producer_.data(),
          .producer_size = producer_.size(),
          .records = record_.packed().data(),
          .records_size = record_.packed().size(),
          .sequence = producer_.empty() ? 0 : ++sequence_};
      if (firmlog_submit(ring_, &batch) != FIRMLOG_OK) {
        throw std::runtime_error("the ring took no more");
      }
    }
  }

  int Reap() {
    const int count =
        firmlog_reap(ring_, results_.data(), kInFlight, kPatienceNanos);
    if (count <= 0) throw std::runtime_error("the daemon did not answer");
    for (int i = 0; i < count; ++i) {
      if (results_[i].flags != 0) throw std::runtime_error(results_[i].message);
    }
    return count;
  }

  const std::string producer_;
  RecordBatch record_;
  uint64_t sequence_ = 0;
  firmlog_ring* ring_ = nullptr;
  std::vector<firmlog_result> results_ = std::vector<firmlog_result>(kInFlight);
};

// One value for each round. The machine drifts, so a ratio is taken within each
// round, and the median round is reported.
using Series = std::vector<double>;

Series Ratio(Series measured, const Series& baseline) {
  for (size_t i = 0; i < measured.size(); ++i) measured[i] /= baseline[i];
  return measured;
}

void Print(const std::string& name, Series series, const char* unit) {
  std::ranges::sort(series);
  absl::PrintF("  %-44s %9.3f %-5s (%.3f to %.3f)\n", name,
               series[series.size() / 2], unit, series.front(), series.back());
}

struct LatencySeries {
  void Add(Latency latency) {
    p50.push_back(latency.p50_us);
    p99.push_back(latency.p99_us);
  }
  void Report(const std::string& name, const Series& baseline = {}) const {
    Print(name + ", p50", p50, "us");
    Print(name + ", p99", p99, "us");
    if (baseline.empty()) return;
    Print(name + ", p50 over the baseline", Ratio(p50, baseline), "x");
  }

  Series p50;
  Series p99;
};

// Short, because a host moves its virtual CPUs several times a second, and the
// cost of a round trip with them.
constexpr int kSpinTurns = 75;
constexpr Clock::duration kSpinTurn = 20ms;

void MeasureSpinning(const char* title, std::vector<std::string> flags,
                     int client_cpu) {
  absl::PrintF("emulated, one in flight, %s (target: 2.5x)\n", title);
  Rig rig("emulated", std::move(flags));
  RawRing raw(rig, "");
  Series baseline;
  LatencySeries cpp;
  LatencySeries c;
  for (int turn = 0; turn < kSpinTurns; ++turn) {
    // In latency mode it would take one of the baseline's two cores.
    rig.daemon().process().Signal(SIGSTOP);
    baseline.push_back(SpinningRoundTrip(kSpinTurn).p50_us + BarrierMicros());
    rig.daemon().process().Signal(SIGCONT);
    const PinnedThread pinned(client_cpu);
    cpp.Add(LatencyOf(kSpinTurn, [&] { rig.Append(); }));
    c.Add(LatencyOf(kSpinTurn, [&] { raw.Append(); }));
  }
  Print("baseline: round trip and one barrier", baseline, "us");
  cpp.Report("C++ client", baseline);
  c.Report("C API", baseline);
}

void MeasureLatency() {
  MeasureSpinning("default settings", {}, PinnedThread::kAnyCpu);
  MeasureSpinning("latency mode",
                  {"--latency-cpu=" + std::to_string(UsableCpu(1))},
                  UsableCpu(0));
}

// The disk's speed drifts within a second.
constexpr int kDiskTurns = 75;
constexpr Clock::duration kDiskTurn = 20ms;

// A write is much quicker from the CPU that takes the disk's interrupts, so the
// baseline is taken on the sequencer's. Both may also be left to the scheduler.
void MeasureLoneWrites(int sequencer_cpu, int client_cpu) {
  const bool pinned = sequencer_cpu != PinnedThread::kAnyCpu;
  const std::string cpu = std::to_string(sequencer_cpu);
  absl::PrintF("block, one in flight, %s (target: 1.15x)\n",
               pinned ? "written from CPU " + cpu : "nothing pinned");
  std::vector<std::string> flags;
  if (pinned) flags.push_back("--latency-cpu=" + cpu);
  Rig rig("block", std::move(flags));
  DirectFile file(rig.daemon().dir() / "baseline");
  LatencySeries write;
  LatencySeries append;
  for (int turn = 0; turn < kDiskTurns; ++turn) {
    {
      rig.daemon().process().Signal(SIGSTOP);
      const PinnedThread writer(sequencer_cpu);
      write.Add(LatencyOf(kDiskTurn, [&] { file.WriteBlock(); }));
      rig.daemon().process().Signal(SIGCONT);
    }
    const PinnedThread client(client_cpu);
    append.Add(LatencyOf(kDiskTurn, [&] { rig.Append(); }));
  }
  write.Report("baseline: direct write");
  append.Report("C++ client", write.p50);
}

void MeasureGroupCommit() {
  absl::PrintF("block, 64 in flight (target: 40x)\n");
  Rig rig("block");
  RawRing raw(rig, "");
  Series lone;
  Series cpp;
  Series c;
  for (int turn = 0; turn < kDiskTurns; ++turn) {
    lone.push_back(LatencyOf(kDiskTurn, [&] { rig.Append(); }).per_second /
                   1e3);
  }
  // Afterwards, since these leave the disk busy with the archive.
  for (int turn = 0; turn < kDiskTurns; ++turn) {
    cpp.push_back(rig.PipelinedRate(kDiskTurn) / 1e3);
    c.push_back(raw.PipelinedRate(kDiskTurn) / 1e3);
  }
  Print("C++ client, one in flight", lone, "k/s");
  Print("C++ client, 64 in flight", cpp, "k/s");
  Print("C++ client, 64 over one", Ratio(cpp, lone), "x");
  Print("C API, 64 in flight", c, "k/s");
  Print("C API, 64 over one", Ratio(c, lone), "x");
}

void MeasureBlock() {
  MeasureLoneWrites(UsableCpu(0), UsableCpu(1));
  MeasureLoneWrites(UsableCpu(1), UsableCpu(0));
  MeasureLoneWrites(PinnedThread::kAnyCpu, PinnedThread::kAnyCpu);
  MeasureGroupCommit();
}

void MeasurePaced() {
  absl::PrintF("100 appends a second: the daemon sleeps in between\n");
  const auto report = [](const char* name, const std::function<void()>& step) {
    LatencySeries series;
    for (int round = 0; round < 3; ++round) {
      series.Add(LatencyOf(1s, step, /*interval=*/10ms));
    }
    series.Report(name);
  };
  {
    SleepingPeer peer;
    report("baseline: waking a process", [&] { peer.RoundTrip(); });
  }
  {
    Rig rig("emulated");
    report("emulated", [&] { rig.Append(); });
  }
  Rig rig("block");
  DirectFile file(rig.daemon().dir() / "baseline");
  report("baseline: direct write", [&] { file.WriteBlock(); });
  report("block", [&] { rig.Append(); });
}

double CpuSeconds(pid_t pid) {
  clockid_t clock = 0;
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 ||
      clock_gettime(clock, &time) != 0) {
    throw std::runtime_error("cannot read the daemon's CPU time");
  }
  return static_cast<double>(time.tv_sec) +
         static_cast<double>(time.tv_nsec) / 1e9;
}

void MeasureIdle() {
  absl::PrintF("idle, with 100 attached clients (target: under 1%%)\n");
  Rig rig("block");
  std::vector<std::unique_ptr<Client>> clients(100);
  for (std::unique_ptr<Client>& client : clients) {
    client = rig.Connect();
    ValueOrThrow(client->Append(kLog, "hello"));
  }
  const pid_t pid = rig.daemon().process().pid();
  Series percent;
  for (int second = 0; second < 5; ++second) {
    const double before = CpuSeconds(pid);
    std::this_thread::sleep_for(1s);
    percent.push_back(100 * (CpuSeconds(pid) - before));
  }
  Print("the daemon's share of one core", percent, "%");
}

void MeasureDeduplication() {
  absl::PrintF("emulated, 64 in flight (target: deduplication keeps 0.9x)\n");
  Rig rig("emulated");
  RawRing plain(rig, "");
  // As long as the name that a client makes up.
  RawRing numbered(rig, "~0123456789abcdef");
  Series without;
  Series with;
  Series cpp;
  // The archive and checkpoints take a core in bursts. Short turns spread those
  // evenly over all three.
  constexpr int kTurns = 200;
  constexpr Clock::duration kTurn = 2ms;
  const auto take_turn = [&](auto& writer, Series& series) {
    series.back() += writer.PipelinedRate(kTurn) / 1e6 / kTurns;
  };
  for (int round = 0; round < kRounds; ++round) {
    for (Series* series : {&without, &with, &cpp}) series->push_back(0);
    for (int turn = 0; turn < kTurns; ++turn) {
      if (turn % 2 == 0) take_turn(numbered, with);
      take_turn(plain, without);
      if (turn % 2 == 1) take_turn(numbered, with);
      take_turn(rig, cpp);
    }
  }
  Print("C API, no producer", without, "M/s");
  Print("C API, with a producer", with, "M/s");
  Print("with over without", Ratio(with, without), "x");
  Print("C++ client, with a producer", cpp, "M/s");
}

// The rates of two new daemons that take short turns.
std::pair<double, double> RatesInTurn(const std::string& first_program,
                                      const std::string& second_program) {
  constexpr int kTurns = 150;
  constexpr Clock::duration kTurn = 2ms;
  const int client_cpu = UsableCpu(0);
  // The daemons inherit this. On one CPU they are the bottleneck, and steadier.
  const PinnedThread daemons(UsableCpu(1));
  Rig first("emulated", {}, first_program);
  Rig second("emulated", {}, second_program);
  const PinnedThread client(client_cpu);
  RawRing first_ring(first, "");
  RawRing second_ring(second, "");
  std::pair<double, double> rates;
  for (int turn = 0; turn < kTurns; ++turn) {
    rates.first += first_ring.PipelinedRate(kTurn) / kTurns;
    rates.second += second_ring.PipelinedRate(kTurn) / kTurns;
  }
  return rates;
}

void MeasureMetrics() {
  absl::PrintF("emulated, 64 in flight (target: metrics keep 0.97x)\n");
  constexpr int kPairedRounds = 19;
  Series with;
  Series without;
  Series bias;
  for (int round = 0; round < kPairedRounds; ++round) {
    // A daemon's place in the order can matter more than the meter does.
    const auto [on1, off2] = RatesInTurn("firmlogd", "firmlogd_unmetered");
    const auto [off1, on2] = RatesInTurn("firmlogd_unmetered", "firmlogd");
    with.push_back((on1 + on2) / 2e6);
    without.push_back((off1 + off2) / 2e6);
    bias.push_back((on1 + off1) / (on2 + off2));
  }
  Print("C API, without the meter", without, "M/s");
  Print("C API, with it", with, "M/s");
  Print("with over without", Ratio(with, without), "x");
  Print("started first over started second", bias, "x");
}

int Main(std::vector<std::string> wanted) {
  const std::vector<std::pair<std::string, void (*)()>> parts = {
      {"latency", MeasureLatency},     {"block", MeasureBlock},
      {"paced", MeasurePaced},         {"idle", MeasureIdle},
      {"dedup", MeasureDeduplication}, {"metrics", MeasureMetrics}};
  if (wanted.empty()) {
    for (const auto& part : parts) wanted.push_back(part.first);
    wanted.pop_back();  // It needs a second build of the daemon.
  }
  for (const std::string& name : wanted) {
    const auto part = std::ranges::find_if(
        parts, [&](const auto& known) { return known.first == name; });
    if (part == parts.end()) {
      absl::FPrintF(stderr,
                    "usage: ring_bench [latency] [block] [paced] [idle] "
                    "[dedup] [metrics]\n");
      return 2;
    }
    part->second();
    std::fflush(stdout);
  }
  return 0;
}

}  // namespace
}  // namespace firmlog::bench

int main(int argc, char** argv) {
  try {
    return firmlog::bench::Main({argv + 1, argv + argc});
  } catch (const std::exception& failure) {
    absl::FPrintF(stderr, "ring_bench: %s\n", failure.what());
    return 1;
  }
}
