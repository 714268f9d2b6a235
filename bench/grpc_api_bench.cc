// The round trip of an append session with one 128-byte record in flight,
// against services that store nothing, built on each of gRPC's server APIs.
//
//   grpc_api_bench [HOST:PORT]
//
// With an address it also measures that firmlogd, in a log called "bench".

#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <functional>
#include <string>
#include <vector>

#include "firmlog/v1/firmlog.grpc.pb.h"
#include "pmem/check.h"
#include "proto/convert.h"

namespace firmlog {
namespace {

using Request = v1::AppendSessionRequest;
using Response = v1::AppendSessionResponse;
using Report = std::function<void(double)>;

// Many short rounds, because where the scheduler puts the two processes can
// halve or double one.
constexpr int kRounds = 41;
constexpr int kTripsPerRound = 1500;

Response StoredResponse() {
  Response response;
  ToProto(AppendResult{1, 1, 1, 1}, *response.add_results()->mutable_stored());
  return response;
}

class SyncService final : public v1::LogService::Service {
  grpc::Status AppendSession(
      grpc::ServerContext* /*context*/,
      grpc::ServerReaderWriter<Response, Request>* stream) override {
    const Response response = StoredResponse();
    for (Request request; stream->Read(&request);) stream->Write(response);
    return grpc::Status::OK;
  }
};

class Reactor final : public grpc::ServerBidiReactor<Request, Response> {
 public:
  Reactor() { StartRead(&request_); }

 private:
  void OnReadDone(bool ok) override {
    ok ? StartWrite(&response_) : Finish(grpc::Status::OK);
  }
  void OnWriteDone(bool /*ok*/) override { StartRead(&request_); }
  void OnDone() override { delete this; }

  Request request_;
  const Response response_ = StoredResponse();
};

class CallbackService final : public v1::LogService::CallbackService {
  Reactor* AppendSession(grpc::CallbackServerContext* /*context*/) override {
    return new Reactor;
  }
};

std::unique_ptr<grpc::Server> Listen(grpc::ServerBuilder& builder,
                                     grpc::Service& service,
                                     const Report& report) {
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(),
                           &port);
  auto server = builder.RegisterService(&service).BuildAndStart();
  report(port);
  return server;
}

template <typename Service>
void ServeOnGrpcThreads(const Report& report) {
  grpc::ServerBuilder builder;
  Service service;
  Listen(builder, service, report)->Wait();
}

void ServeOnQueue(const Report& report) {
  grpc::ServerBuilder builder;
  v1::LogService::AsyncService service;
  const auto queue = builder.AddCompletionQueue();
  const auto server = Listen(builder, service, report);
  const auto next = [&] {
    void* tag = nullptr;
    bool ok = false;
    return queue->Next(&tag, &ok) && ok;
  };
  const Response response = StoredResponse();
  grpc::ServerContext context;
  grpc::ServerAsyncReaderWriter<Response, Request> stream(&context);
  service.RequestAppendSession(&context, &stream, queue.get(), queue.get(),
                               &stream);
  for (Request request; next();) {
    stream.Read(&request, &stream);
    if (!next()) break;
    stream.Write(response, &stream);
  }
  pause();
}

// gRPC's own health service brings the callback API's polling threads with it.
void ServeOnQueueWithStockHealth(const Report& report) {
  grpc::EnableDefaultHealthCheckService(true);
  ServeOnQueue(report);
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

double MedianTripMicros(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto stub = v1::LogService::NewStub(grpc::CreateCustomChannel(
      address, grpc::InsecureChannelCredentials(), arguments));
  grpc::ClientContext context;
  const auto stream = stub->AppendSession(&context);
  Request request;
  v1::AppendRequest& batch = *request.add_batches();
  batch.set_log("bench");
  batch.add_records()->set_body(std::string(128, 'x'));
  Response response;
  std::vector<double> micros(kTripsPerRound);
  for (double& trip : micros) {
    const auto start = std::chrono::steady_clock::now();
    FIRMLOG_CHECK(stream->Write(request) && stream->Read(&response));
    const auto elapsed = std::chrono::steady_clock::now() - start;
    trip = std::chrono::duration<double, std::micro>(elapsed).count();
    FIRMLOG_CHECK(response.results(0).has_stored());
  }
  return Median(std::move(micros));
}

// Runs `body` in a process of its own, since gRPC's pollers are shared by a
// whole process, and waits for the one number that it reports.
class Child {
 public:
  explicit Child(const std::function<void(const Report&)>& body) {
    std::array<int, 2> ends{};
    FIRMLOG_CHECK(pipe(ends.data()) == 0);
    pid_ = fork();
    FIRMLOG_CHECK(pid_ >= 0);
    if (pid_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      InitGrpcProcess();
      body([&](double value) {
        FIRMLOG_CHECK(write(ends[1], &value, sizeof(value)) > 0);
      });
      _exit(0);
    }
    close(ends[1]);
    FIRMLOG_CHECK(read(ends[0], &reported_, sizeof(reported_)) > 0);
    close(ends[0]);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  double reported() const { return reported_; }

 private:
  pid_t pid_;
  double reported_ = 0;
};

double MeasureAddress(const std::string& address) {
  return Child([&](const Report& report) { report(MedianTripMicros(address)); })
      .reported();
}

template <void (*Serve)(const Report&)>
double MeasureService() {
  const Child server(Serve);
  return MeasureAddress("127.0.0.1:" +
                        std::to_string(static_cast<int>(server.reported())));
}

struct Contender {
  const char* name;
  std::function<double()> measure;
  std::vector<double> micros;
};

}  // namespace
}  // namespace firmlog

int main(int argc, char** argv) {
  using firmlog::MeasureService;
  using firmlog::ServeOnGrpcThreads;
  std::vector<firmlog::Contender> contenders = {
      {"sync", MeasureService<ServeOnGrpcThreads<firmlog::SyncService>>},
      {"callback",
       MeasureService<ServeOnGrpcThreads<firmlog::CallbackService>>},
      {"queue", MeasureService<firmlog::ServeOnQueue>},
      {"queue, stock health",
       MeasureService<firmlog::ServeOnQueueWithStockHealth>}};
  if (argc > 1) {
    contenders.push_back(
        {"firmlogd", [&] { return firmlog::MeasureAddress(argv[1]); }});
  }
  for (int round = 0; round < firmlog::kRounds; ++round) {
    for (auto& each : contenders) each.micros.push_back(each.measure());
  }
  std::printf("%-20s %8s %17s %8s\n", "server", "p50 us", "range of rounds",
              "to sync");
  for (const auto& each : contenders) {
    const double median = firmlog::Median(each.micros);
    const auto [least, most] = std::ranges::minmax(each.micros);
    std::printf("%-20s %8.1f %8.1f %8.1f %8.2f\n", each.name, median, least,
                most, median / firmlog::Median(contenders[0].micros));
  }
}
