// The load on firmlog that `firmlog bench` cannot make, and the limits that
// firmlog is compared with. Any failure ends the process.
//
//   peers_load TARGET REQUEST...   One request of work.py, answered in JSON.
//
// Before that it prints "mark" twice: as the load begins, and as it ends.

#include <fcntl.h>
#include <libpmem.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <span>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "bench/must.h"
#include "cli/histogram.h"
#include "firmlog/client.h"
#include "pmem/bytes.h"
#include "pmem/check.h"
#include "pmem/medium.h"
#include "pmem/unique_fd.h"

namespace firmlog::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kRecordBytes = 128;
constexpr uint64_t kHistoryRecords = 2'000'000;

Clock::duration FromSeconds(double seconds) {
  return std::chrono::round<Clock::duration>(
      std::chrono::duration<double>(seconds));
}

void Mark() {
  std::puts("mark");
  std::fflush(stdout);
}

// Counts what is answered after the warm-up, which starts on construction. Not
// thread-safe: give each thread a copy, and merge them.
class Meter {
 public:
  Meter(double warmup, double seconds)
      : from_(now_ + FromSeconds(warmup)), end_(from_ + FromSeconds(seconds)) {}

  // As of the last answer.
  bool running() const { return now_ < end_; }
  Clock::time_point now() const { return now_; }

  void Answered(Clock::time_point due, uint64_t records = 1) {
    now_ = Clock::now();
    if (now_ < from_) return;
    nanos_.Add(std::chrono::nanoseconds(now_ - due).count());
    records_ += records;
  }

  void Merge(const Meter& other) {
    nanos_.Merge(other.nanos_);
    records_ += other.records_;
    now_ = std::max(now_, other.now_);
  }

  void PrintJson() const {
    Mark();
    const auto micros = [&](double percent) {
      return static_cast<double>(nanos_.Percentile(percent)) / 1e3;
    };
    std::printf(
        R"({"records_per_second":%f,"p50_us":%f,"p99_us":%f,"p99_9_us":%f})"
        "\n",
        static_cast<double>(records_) /
            std::chrono::duration<double>(now_ - from_).count(),
        micros(50), micros(99), micros(99.9));
  }

 private:
  Clock::time_point now_ = Clock::now();
  Clock::time_point from_;
  Clock::time_point end_;
  cli::Histogram nanos_;
  uint64_t records_ = 0;
};

struct LoadRequest {
  std::string kind;
  size_t clients = 0;
  size_t threads = 0;
  size_t depth = 0;
  size_t batch = 0;
  size_t logs = 0;
  size_t rate = 0;
  double warmup = 0;
  double seconds = 0;

  Meter Start() const {
    Mark();
    return {warmup, seconds};
  }
};

LogInfo EnsureLog(Client& client, const std::string& name) {
  auto log = client.DescribeLog(name);
  return log.ok() ? *std::move(log) : Must(client.CreateLog(name));
}

// Independent appends, to each log in turn from `next_log`.
void AppendInTurn(Client& client, std::span<const std::string> logs,
                  size_t next_log, const LoadRequest& request, Meter& meter) {
  const size_t depth = request.depth;
  const std::string body(kRecordBytes, 'x');
  RecordBatch batch;
  for (size_t i = 0; i < request.batch; ++i) Must(batch.Add(body));
  const Records records = request.batch == 1 ? Records(body) : Records(batch);
  const auto log = [&]() -> const std::string& {
    if (++next_log >= logs.size()) next_log = 0;
    return logs[next_log];
  };
  if (depth == 1) {
    while (meter.running()) {
      Must(client.Append(log(), records));
      meter.Answered(meter.now(), request.batch);
    }
    return;
  }
  std::vector<std::pair<AppendFuture, Clock::time_point>> window(depth);
  for (auto& slot : window) {
    slot = {client.AppendAsync(log(), records), meter.now()};
  }
  for (size_t i = 0; meter.running(); i = i + 1 == depth ? 0 : i + 1) {
    Must(window[i].first.Wait());
    meter.Answered(window[i].second, request.batch);
    window[i] = {client.AppendAsync(log(), records), meter.now()};
  }
}

Meter MeasureAppends(const std::string& address, const LoadRequest& request) {
  const auto client = Must(Client::Connect(address));
  std::vector<std::string> logs(request.logs);
  for (size_t i = 0; i < logs.size(); ++i) {
    logs[i] = EnsureLog(*client, "bench-" + std::to_string(i)).name;
    // The client looks a log up on its first use.
    client->AppendAsync(logs[i], std::string(kRecordBytes, 'x'));
  }
  Must(client->Flush());
  Meter total = request.Start();
  std::vector<Meter> meters(request.threads, total);
  {
    std::vector<std::jthread> threads(request.threads);
    for (size_t i = 0; i < threads.size(); ++i) {
      threads[i] = std::jthread([&, i] {
        AppendInTurn(*client, logs, i * logs.size() / request.threads, request,
                     meters[i]);
      });
    }
  }
  Must(client->Flush());
  for (const Meter& meter : meters) total.Merge(meter);
  return total;
}

Meter MeasureReads(const std::string& address, const LoadRequest& request) {
  const auto client = Must(Client::Connect(address));
  if (EnsureLog(*client, "history").next_lsn == 1) {
    const std::string body(kRecordBytes, 'x');
    for (uint64_t i = 0; i < kHistoryRecords; ++i) {
      client->AppendAsync("history", body);
    }
    Must(client->Flush());
  }
  Meter meter = request.Start();
  for (ReadBatch batch; meter.running();) {
    const auto reader = client->Read("history");
    while (meter.running() && reader->Next(batch)) {
      for (const Record& record : batch.records) {
        FIRMLOG_CHECK(record.body.size() == kRecordBytes);
      }
      meter.Answered(meter.now(), batch.records.size());
    }
    if (meter.running()) Must(reader->status());
  }
  return meter;
}

// From the call that appends a record until another connection has read it.
Meter MeasureFollowingRead(const std::string& address,
                           const LoadRequest& request) {
  const auto writer = Must(Client::Connect(address));
  const auto client = Must(Client::Connect(address));
  const auto reader = client->Read(
      "followed",
      {.from_lsn = EnsureLog(*writer, "followed").next_lsn, .follow = true});
  const std::string body(kRecordBytes, 'x');
  Meter meter = request.Start();
  for (ReadBatch batch; meter.running();) {
    const Clock::time_point start = Clock::now();
    AppendFuture answer = writer->AppendAsync("followed", body);
    do {
      FIRMLOG_CHECK(reader->Next(batch));
    } while (batch.records.empty());
    meter.Answered(start);
    Must(answer.Wait());
  }
  return meter;
}

// A new file for writing. It has no name, so nothing is left behind.
pmem::UniqueFd ScratchFile(const std::string& directory, int flags) {
  const std::string path = directory + "/scratch";
  pmem::UniqueFd file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600));
  FIRMLOG_CHECK(file.valid() && std::remove(path.c_str()) == 0);
  return file;
}

// Overwrites one block after another of a pre-written file.
Meter MeasureDevice(const std::string& directory, const LoadRequest& request) {
  constexpr ssize_t kFileBytes = 16 << 20;
  constexpr ssize_t kBlock = pmem::kBlockBytes;
  const pmem::UniqueFd file = ScratchFile(directory, O_DIRECT | O_DSYNC);
  const pmem::BlockBuffer bytes(kFileBytes);
  std::fill_n(bytes.data(), kFileBytes, 'x');
  FIRMLOG_CHECK(write(file.get(), bytes.data(), kFileBytes) == kFileBytes);
  Meter meter = request.Start();
  for (off_t at = 0; meter.running(); at = (at + kBlock) % kFileBytes) {
    FIRMLOG_CHECK(pwrite(file.get(), bytes.data(), kBlock, at) == kBlock);
    meter.Answered(meter.now());
  }
  return meter;
}

// A non-temporal copy of three cache lines, and its store fence.
double BarrierMicros() {
  struct alignas(64) Entry : std::array<char, 192> {};
  Entry entry{};
  entry.fill('x');
  std::vector<Entry> entries(100'000, entry);
  pmem_persist(entries.data(), entries.size() * sizeof(Entry));
  const Clock::time_point start = Clock::now();
  for (Entry& to : entries) {
    pmem_memcpy(&to, &entry, sizeof(entry), PMEM_F_MEM_NONTEMPORAL);
  }
  const std::chrono::duration<double, std::micro> time = Clock::now() - start;
  return time.count() / static_cast<double>(entries.size());
}

// Each window of records is one write to a growing file, and one sync.
Meter MeasureFile(const std::string& directory, const LoadRequest& request) {
  const pmem::UniqueFd file = ScratchFile(directory, 0);
  const std::string window(request.depth * kRecordBytes, 'x');
  Meter meter = request.Start();
  while (meter.running()) {
    FIRMLOG_CHECK(write(file.get(), window.data(), window.size()) ==
                      std::ssize(window) &&
                  fdatasync(file.get()) == 0);
    meter.Answered(meter.now(), request.depth);
  }
  return meter;
}

// Returns whether it understood the request.
bool Answer(const std::string& target, const std::string& line) {
  LoadRequest request;
  std::istringstream words(line);
  words >> request.kind >> request.clients >> request.threads >>
      request.depth >> request.batch >> request.logs >> request.rate >>
      request.warmup >> request.seconds;
  if (!words || request.clients != 1 || request.rate != 0 ||
      request.threads * request.depth * request.batch * request.logs == 0) {
    return false;
  }
  if (request.kind == "append") {
    MeasureAppends(target, request).PrintJson();
  } else if (request.kind == "read") {
    MeasureReads(target, request).PrintJson();
  } else if (request.kind == "follow") {
    MeasureFollowingRead(target, request).PrintJson();
  } else if (request.kind == "device") {
    MeasureDevice(target, request).PrintJson();
  } else if (request.kind == "file") {
    MeasureFile(target, request).PrintJson();
  } else if (request.kind == "barrier") {
    // Too short to time singly, so the mean stands in.
    std::printf("{\"p50_us\":%f}\n", BarrierMicros());
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace firmlog::bench

int main(int argc, char** argv) {
  if (argc > 2 && firmlog::bench::Answer(
                      argv[1], absl::StrJoin(argv + 2, argv + argc, " "))) {
    return 0;
  }
  std::fputs(
      "usage: peers_load TARGET KIND 1 THREADS DEPTH BATCH LOGS 0 WARMUP "
      "SECONDS\n",
      stderr);
  return 2;
}
