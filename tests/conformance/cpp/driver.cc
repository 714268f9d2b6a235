// The C++ client's conformance driver. ../README.md defines the protocol.

#include <chrono>
#include <deque>
#include <future>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "firmlog/client.h"
#include "pmem/check.h"
#include "tests/conformance/cpp/json.h"
#include "tests/conformance/cpp/load.h"
#include "tests/conformance/cpp/queues.h"

namespace firmlog::conformance {
namespace {

absl::StatusOr<std::vector<LogInfo>> ListAllLogs(Client& client,
                                                 Fields request) {
  std::vector<LogInfo> logs;
  LogPage page;
  do {
    FIRMLOG_ASSIGN_OR_RETURN(
        page, client.ListLogs(request.Text("prefix"), page.next_page_token, 0,
                              request.call()));
    logs.insert(logs.end(), page.logs.begin(), page.logs.end());
  } while (!page.next_page_token.empty());
  return logs;
}

CursorUpdate CursorUpdateOf(Fields request) {
  return {request.Number("next_lsn"),
          request.Optional<uint64_t>("expected_next_lsn"),
          request.Optional<bool>("holds"), request.Number("fence_token")};
}

Json UnaryCall(Client& client, const std::string& op, Fields request) {
  const LogRef log = request.log();
  const CallOptions call = request.call();
  const uint64_t token = request.Number("fence_token");
  const std::string& producer = request.Text("producer");
  const std::string& cursor = request.Text("cursor");
  if (op == "get_info") return Answer(client.GetInfo(call));
  if (op == "create_log") {
    const auto settings = request.Optional<LogSettings>("settings");
    return Answer(
        client.CreateLog(log.name, settings.value_or(LogSettings()), call),
        "log");
  }
  if (op == "update_log") {
    return Answer(client.UpdateLog(log, UpdateOf(request), call), "log");
  }
  if (op == "delete_log") return Answer(client.DeleteLog(log, token, call));
  if (op == "describe_log") return Answer(client.DescribeLog(log, call), "log");
  if (op == "list_logs") return Answer(ListAllLogs(client, request), "logs");
  if (op == "fence") {
    return Answer(
        client.Fence(log, request.Optional<uint64_t>("expected_token"), call));
  }
  if (op == "trim") {
    return Answer(client.Trim(log, request.Number("before_lsn"), token, call));
  }
  if (op == "get_producer") {
    return Answer(client.GetProducer(log, producer, call));
  }
  if (op == "delete_producer") {
    return Answer(client.DeleteProducer(log, producer, call));
  }
  if (op == "get_latest") {
    return Answer(client.GetLatest(log, request.Bytes("key"), call));
  }
  if (op == "set_cursor") {
    return Answer(client.SetCursor(log, cursor, CursorUpdateOf(request), call),
                  "cursor");
  }
  if (op == "get_cursor") {
    return Answer(client.GetCursor(log, cursor, call), "cursor");
  }
  if (op == "delete_cursor") {
    return Answer(client.DeleteCursor(log, cursor, call));
  }
  if (op == "list_cursors") {
    return Answer(client.ListCursors(log, call), "cursors");
  }
  if (auto answer = QueueCall(client, op, request)) return *std::move(answer);
  throw std::runtime_error("unknown op " + op);
}

std::vector<HeaderView> ViewsOf(const std::vector<Header>& headers) {
  std::vector<HeaderView> views;
  views.reserve(headers.size());
  for (const Header& header : headers) {
    views.push_back({header.name, header.value});
  }
  return views;
}

absl::StatusOr<RecordBatch> BatchOf(Fields request) {
  RecordBatch batch;
  for (const Fields fields : request.List("records")) {
    FIRMLOG_RETURN_IF_ERROR(batch.AddRecord(RecordOf(fields)));
  }
  return batch;
}

absl::StatusOr<std::vector<AppendResult>> Commit(Client& client,
                                                 Fields request) {
  CommitParts parts;
  for (const Fields append : request.List("appends")) {
    FIRMLOG_ASSIGN_OR_RETURN(const RecordBatch batch, BatchOf(append));
    parts.Append(append.log(), batch,
                 {append.Number("expected_next_lsn"),
                  append.Optional<uint64_t>("expected_key_lsn"),
                  append.Number("fence_token")});
  }
  for (const Fields move : request.List("cursors")) {
    parts.SetCursor(move.log(), move.Text("cursor"), CursorUpdateOf(move));
  }
  return client.Commit(parts, request.call());
}

// A client, and what the runner has named on it.
class Session {
 public:
  explicit Session(std::unique_ptr<Client> client)
      : client_(std::move(client)) {}

  Json Serve(const std::string& op, Fields request) {
    if (op == "close" || op == "flush") {
      (op == "close" ? client_->Close() : client_->Flush()).IgnoreError();
    } else if (op == "open_writer") {
      return Answer(OpenWriter(request));
    } else if (op == "append") {
      return Append(request);
    } else if (op == "wait") {
      absl::StatusOr<AppendFuture>& future =
          futures_.at(request.Text("future"));
      return future.ok() ? Answer(future->Wait()) : Answer(future.status());
    } else if (op == "open_reader") {
      readings_[request.Text("reader")] = {
          client_->Read(request.log(), ReadOptionsOf(request))};
    } else if (op == "read_batches") {
      return Batches(*client_->Read(request.log(), ReadOptionsOf(request)));
    } else if (op == "next") {
      return Next(readings_.at(request.Text("reader")), request);
    } else if (op == "start_load") {
      loads_[request.Text("load")] = std::make_unique<Load>(*client_, request);
    } else if (op == "stop_load") {
      return loads_.at(request.Text("load"))->Stop();
    } else if (op == "commit") {
      return Answer(Commit(*client_, request), "parts");
    } else if (op == "start_consumer") {
      copiers_[request.Text("consumer")] =
          std::make_unique<Copier>(*client_, request);
    } else if (op == "end_consumer") {
      return copiers_.at(request.Text("consumer"))->End(request.Flag("cancel"));
    } else if (op == "start_worker") {
      workers_[request.Text("worker")] =
          std::make_unique<ScriptedWorker>(*client_, request);
    } else if (op == "watch_worker") {
      return workers_.at(request.Text("worker"))->Watch();
    } else if (op == "open_gate") {
      workers_.at(request.Text("worker"))->OpenGate();
    } else if (op == "stop_worker") {
      workers_.at(request.Text("worker"))->Stop();
    } else if (op == "end_worker") {
      return workers_.at(request.Text("worker"))->End();
    } else if (op == "bench") {
      return Bench(*client_, request);
    } else {
      return UnaryCall(*client_, op, request);
    }
    return Ok();
  }

 private:
  struct Reading {
    std::unique_ptr<Reader> reader;
    std::deque<Record> unreported;
  };

  static Json Batches(Reader& reader) {
    Json batches = Json::array();
    for (ReadBatch batch; reader.Next(batch);) batches.push_back(batch);
    if (!reader.status().ok()) return Answer(reader.status());
    return Ok({{"batches", std::move(batches)}});
  }

  absl::Status OpenWriter(Fields request) {
    const WriterOptions options{request.Text("producer"),
                                request.Number("sequence"),
                                request.Number("fence_token")};
    FIRMLOG_ASSIGN_OR_RETURN(
        writers_[request.Text("writer")],
        client_->OpenWriter(request.log(), options, request.call()));
    return absl::OkStatus();
  }

  Json Append(Fields request) {
    const std::vector<Fields> records = request.List("records");
    if (records.size() == 1) {
      const Record record = RecordOf(records[0]);
      return Send(request, {record.body, record.key, ViewsOf(record.headers),
                            record.writer_time_unix_nanos});
    }
    const absl::StatusOr<RecordBatch> batch = BatchOf(request);
    if (batch.ok()) return Send(request, *batch);
    if (!request.Has("future")) return Answer(batch.status());
    futures_[request.Text("future")] = batch.status();
    return Ok();
  }

  Json Send(Fields request, const Records& records) {
    const AppendOptions options{
        .expected_next_lsn = request.Number("expected_next_lsn"),
        .expected_key_lsn = request.Optional<uint64_t>("expected_key_lsn"),
        .fence_token = request.Number("fence_token"),
        .timeout = request.timeout()};
    Writer* const writer = request.Has("writer")
                               ? writers_.at(request.Text("writer")).get()
                               : nullptr;
    if (!request.Has("future")) {
      return Answer(writer != nullptr
                        ? writer->Append(records, options)
                        : client_->Append(request.log(), records, options));
    }
    futures_[request.Text("future")] =
        writer != nullptr
            ? writer->AppendAsync(records, options)
            : client_->AppendAsync(request.log(), records, options);
    return Ok();
  }

  static Json Next(Reading& reading, Fields request) {
    std::future<void> canceller;
    if (const uint64_t millis = request.Number("cancel_after_ms")) {
      canceller = std::async(std::launch::async, [&reading, millis] {
        std::this_thread::sleep_for(std::chrono::milliseconds(millis));
        reading.reader->Cancel();
      });
    }
    const uint64_t count = request.Number("count");
    Json records = Json::array();
    bool end = false;
    while (!end && (count == 0 || records.size() < count)) {
      if (!reading.unreported.empty()) {
        records.push_back(reading.unreported.front());
        reading.unreported.pop_front();
      } else if (ReadBatch batch; reading.reader->Next(batch)) {
        reading.unreported.assign(batch.records.begin(), batch.records.end());
      } else {
        end = true;
      }
    }
    const absl::Status status = reading.reader->status();
    if (end && !status.ok()) return Answer(status);
    return Ok({{"records", std::move(records)}, {"end", end}});
  }

  const std::unique_ptr<Client> client_;
  std::map<std::string, std::unique_ptr<Writer>> writers_;
  std::map<std::string, absl::StatusOr<AppendFuture>> futures_;
  std::map<std::string, Reading> readings_;
  std::map<std::string, std::unique_ptr<Load>> loads_;
  std::map<std::string, std::unique_ptr<Copier>> copiers_;
  std::map<std::string, std::unique_ptr<ScriptedWorker>> workers_;
};

Json Connect(Fields request, std::optional<Session>& session) {
  session.reset();
  ClientOptions options;
  options.timeout = request.timeout().value_or(options.timeout);
  if (const uint64_t bytes = request.Number("max_buffered_bytes")) {
    options.max_buffered_bytes = bytes;
  }
  options.token = request.Text("token");
  if (request.Has("tls")) {
    const Fields tls = request.Object("tls");
    options.tls = {tls.Text("ca_file"), tls.Text("cert_file"),
                   tls.Text("key_file"), tls.Text("server_name")};
  }
  auto client = Client::Connect(request.Text("address"), options);
  if (!client.ok()) return Answer(client.status());
  session.emplace(*std::move(client));
  return Ok();
}

void ServeRequests() {
  std::ios::sync_with_stdio(false);
  std::optional<Session> session;
  for (std::string line; std::getline(std::cin, line);) {
    const Json json = Json::parse(line);
    const Fields request(json);
    const std::string& op = request.Text("op");
    const Json answer = op == "connect" ? Connect(request, session)
                                        : session.value().Serve(op, request);
    std::cout << answer.dump() << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace firmlog::conformance

int main() {
  try {
    firmlog::conformance::ServeRequests();
  } catch (const std::exception& failure) {
    std::cerr << "driver: " << failure.what() << '\n';
    return 1;
  }
}
