#include "tests/conformance/cpp/load.h"

#include <chrono>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "cli/histogram.h"
#include "pmem/check.h"

namespace firmlog::conformance {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kMaxLoadRecords = 1'000'000;

// Calls `append` with 0, 1 and so on for as long as `more` says so, with at
// most `window` unanswered. Returns how many it made, once all are answered.
template <typename More, typename Append>
absl::StatusOr<uint64_t> KeepInFlight(size_t window, const More& more,
                                      const Append& append) {
  std::vector<AppendFuture> futures(window);
  uint64_t sent = 0;
  uint64_t answered = 0;
  while (more(sent)) {
    AppendFuture& slot = futures[sent % window];
    if (sent >= window) {
      FIRMLOG_RETURN_IF_ERROR(slot.Wait().status());
      ++answered;
    }
    slot = append(sent++);
  }
  for (; answered < sent; ++answered) {
    FIRMLOG_RETURN_IF_ERROR(futures[answered % window].Wait().status());
  }
  return sent;
}

uint64_t NanosSince(Clock::time_point start) {
  return std::chrono::nanoseconds(Clock::now() - start).count();
}

}  // namespace

Load::Load(Client& client, Fields request) {
  const auto run = [this, &client, log = request.Text("log"),
                    name = request.Text("load"),
                    window = request.Number("window"),
                    use_writer = request.Flag("use_writer")](
                       uint64_t thread) -> absl::StatusOr<uint64_t> {
    std::unique_ptr<Writer> writer;
    if (use_writer) {
      FIRMLOG_ASSIGN_OR_RETURN(writer, client.OpenWriter(log));
    }
    return KeepInFlight(
        window,
        [&](uint64_t sent) { return !stopping_ && sent < kMaxLoadRecords; },
        [&](uint64_t number) {
          const std::string body = absl::StrCat(name, " ", thread, " ", number);
          return use_writer ? writer->AppendAsync(body)
                            : client.AppendAsync(log, body);
        });
  };
  for (uint64_t thread = 0; thread < request.Number("threads"); ++thread) {
    counts_.push_back(std::async(std::launch::async, run, thread));
  }
}

Json Load::Stop() {
  stopping_ = true;
  Json counts = Json::array();
  absl::Status failure;
  for (auto& thread : counts_) {
    const absl::StatusOr<uint64_t> count = thread.get();
    failure.Update(count.status());
    counts.push_back(count.value_or(0));
  }
  return failure.ok() ? Ok({{"counts", counts}}) : Answer(failure);
}

Copier::Copier(Client& client, Fields request) {
  const Handler copy =
      [this,
       logs = request.Optional<std::vector<std::string>>("outputs").value_or(
           std::vector<std::string>())](
          const Record& record) -> absl::StatusOr<std::vector<Output>> {
    ++handled_;
    handler_failed_ = record.body == "fail";
    if (handler_failed_) return absl::UnavailableError("as it was told to");
    std::vector<Output> outputs;
    outputs.reserve(logs.size());
    for (const std::string& log : logs) outputs.push_back({log, record});
    return outputs;
  };
  thread_ = std::jthread(
      [this, &client, copy, log = request.Text("log"),
       cursor = request.Text("cursor"),
       once = request.Flag("until_caught_up")](std::stop_token stop) {
        status_ = client.Consume(log, cursor, copy, {once, std::move(stop)});
      });
}

Json Copier::End(bool cancel) {
  if (cancel) thread_.request_stop();
  thread_.join();
  const bool expected = handler_failed_ ? absl::IsUnavailable(status_)
                                        : cancel && absl::IsCancelled(status_);
  if (!status_.ok() && !expected) return Answer(status_);
  return Ok({{"handled", handled_}, {"handler_failed", handler_failed_}});
}

Json Bench(Client& client, Fields request) {
  const LogRef log = request.log();
  const std::string body(request.Number("size"), 'x');
  const uint64_t batch_size = request.Number("batch");
  const uint64_t window = request.Number("window");
  RecordBatch batch;
  absl::Status refused;
  const auto build = [&]() -> Records {
    if (batch_size == 1) return body;
    batch.Clear();
    for (uint64_t i = 0; i < batch_size; ++i) refused.Update(batch.Add(body));
    return batch;
  };

  std::vector<std::string> part_logs(request.Number("parts"));
  for (size_t i = 0; i < part_logs.size(); ++i) {
    part_logs[i] = absl::StrCat(request.Text("log"), "-", i);
  }
  const auto store = [&] {
    if (part_logs.empty()) return client.Append(log, build()).status();
    CommitParts parts;
    for (const std::string& name : part_logs) parts.Append(name, build());
    return client.Commit(parts).status();
  };

  const Clock::time_point start = Clock::now();
  const Clock::time_point end =
      start + std::chrono::milliseconds(request.Number("duration_ms"));
  Json figures;
  if (window == 1) {
    cli::Histogram nanos;
    for (Clock::time_point now = start; now < end; now = Clock::now()) {
      const absl::Status stored = store();
      if (!stored.ok()) return Answer(stored);
      nanos.Add(NanosSince(now));
    }
    figures = {{"records", nanos.count() * batch_size *
                               std::max<size_t>(part_logs.size(), 1)},
               {"p50_nanos", nanos.Percentile(50)},
               {"p99_nanos", nanos.Percentile(99)}};
  } else {
    const absl::StatusOr<uint64_t> calls = KeepInFlight(
        window, [&](uint64_t /*sent*/) { return Clock::now() < end; },
        [&](uint64_t /*number*/) { return client.AppendAsync(log, build()); });
    if (!calls.ok()) return Answer(calls.status());
    figures["records"] = *calls * batch_size;
  }
  figures["nanos"] = NanosSince(start);
  return refused.ok() ? Ok(figures) : Answer(refused);
}

}  // namespace firmlog::conformance
