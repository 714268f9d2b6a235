// The cost of gRPC alone. It uses a completion queue, the fastest server API.

#include <grpcpp/grpcpp.h>

#include <string>

#include "bench/peers/load.h"
#include "firmlog/v1/firmlog.grpc.pb.h"
#include "pmem/check.h"
#include "proto/convert.h"

namespace firmlog::bench {

void ServeNothing(const std::string& address) {
  InitGrpcProcess();
  grpc::ServerBuilder builder;
  v1::LogService::AsyncService service;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials());
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.RegisterService(&service).BuildAndStart();
  FIRMLOG_CHECK(server != nullptr);
  const auto next = [&] {
    void* tag = nullptr;
    bool ok = false;
    return queue->Next(&tag, &ok) && ok;
  };
  v1::AppendSessionResponse response;
  ToProto(AppendResult{1, 1, 1, 1}, *response.add_results()->mutable_stored());
  while (true) {
    grpc::ServerContext context;
    grpc::ServerAsyncReaderWriter<v1::AppendSessionResponse,
                                  v1::AppendSessionRequest>
        stream(&context);
    service.RequestAppendSession(&context, &stream, queue.get(), queue.get(),
                                 &stream);
    for (v1::AppendSessionRequest request; next();) {
      stream.Read(&request, &stream);
      if (!next()) break;
      stream.Write(response, &stream);
    }
    stream.Finish(grpc::Status::OK, &stream);
    next();
  }
}

void CallNothing(const std::string& address, Meter& meter) {
  InitGrpcProcess();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto stub = v1::LogService::NewStub(grpc::CreateCustomChannel(
      address, grpc::InsecureChannelCredentials(), arguments));
  grpc::ClientContext context;
  const auto stream = stub->AppendSession(&context);
  v1::AppendSessionRequest request;
  v1::AppendRequest& batch = *request.add_batches();
  batch.set_log("bench");
  batch.add_records()->set_body(std::string(kRecordBytes, 'x'));
  for (v1::AppendSessionResponse response; meter.running();) {
    FIRMLOG_CHECK(stream->Write(request) && stream->Read(&response));
    meter.Answered(meter.now());
  }
  FIRMLOG_CHECK(stream->WritesDone() && stream->Finish().ok());
}

}  // namespace firmlog::bench
