// The driver of stock gRPC C++. ../stock.py defines the protocol.

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"

namespace firmlog::interop {
namespace {

std::string NextWord() {
  std::string word;
  std::cin >> word;
  return word;
}

std::string ReadFile(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

grpc::ByteBuffer Request() {
  const grpc::Slice bytes(ReadFile("in"));
  return {&bytes, 1};
}

std::string ReportMessage(const grpc::ByteBuffer& message) {
  std::vector<grpc::Slice> slices;
  if (!message.Dump(&slices).ok()) return "unreadable";
  std::ofstream out("out");
  for (const grpc::Slice& slice : slices) {
    out.write(reinterpret_cast<const char*>(slice.begin()), slice.size());
  }
  return "message";
}

std::string ReportStatus(const grpc::Status& status) {
  std::ofstream("out") << status.error_message();
  std::ofstream("details") << status.error_details();
  return std::to_string(status.error_code());
}

class StockDriver {
 public:
  std::string Run(const std::string& command) {
    if (command == "call") return Call();
    if (command == "next") return Next();
    if (command == "connect") {
      Connect();
    } else if (command == "open") {
      const std::string method = NextWord();
      Abandon();
      context_ = NewContext();
      stream_ = stub_->PrepareCall(context_.get(), method, &events_);
      stream_->StartCall(this);
      Await();
    } else if (command == "send") {
      stream_->Write(Request(), this);
      Await();
    } else if (command == "finish") {
      stream_->WritesDone(this);
      Await();
    } else if (command == "cancel") {
      context_->TryCancel();
    }
    return "done";
  }

 private:
  void Connect() {
    const std::string target = NextWord();
    const std::string authority = NextWord();
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 1500);
    // Between commands, the socket is read only every five seconds.
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    auto credentials = grpc::InsecureChannelCredentials();
    if (authority != "none") {
      grpc::SslCredentialsOptions tls;
      tls.pem_root_certs = ReadFile(authority);
      credentials = grpc::SslCredentials(tls);
      arguments.SetSslTargetNameOverride("logs.example");
    }
    Abandon();
    stub_ = std::make_unique<grpc::GenericStub>(
        grpc::CreateCustomChannel(target, credentials, arguments));
  }

  static std::unique_ptr<grpc::ClientContext> NewContext() {
    auto context = std::make_unique<grpc::ClientContext>();
    context->set_deadline(std::chrono::system_clock::now() +
                          std::chrono::milliseconds(std::stoll(NextWord())));
    if (const std::string name = NextWord(); name != "none") {
      context->set_compression_algorithm(
          name == "gzip" ? GRPC_COMPRESS_GZIP : GRPC_COMPRESS_DEFLATE);
    }
    return context;
  }

  std::string Call() {
    const std::string method = NextWord();
    const auto context = NewContext();
    const auto call =
        stub_->PrepareUnaryCall(context.get(), method, Request(), &events_);
    grpc::ByteBuffer response;
    grpc::Status status;
    call->StartCall();
    call->Finish(&response, &status, this);
    Await();
    return status.ok() ? ReportMessage(response) : ReportStatus(status);
  }

  std::string Next() {
    grpc::ByteBuffer response;
    stream_->Read(&response, this);
    if (Await()) return ReportMessage(response);
    grpc::Status status;
    stream_->Finish(&status, this);
    Await();
    return ReportStatus(status);
  }

  void Abandon() {
    stream_.reset();
    context_.reset();
  }

  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    return events_.Next(&tag, &ok) && ok;
  }

  grpc::CompletionQueue events_;
  std::unique_ptr<grpc::GenericStub> stub_;
  std::unique_ptr<grpc::ClientContext> context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
};

}  // namespace
}  // namespace firmlog::interop

int main() {
  // Debian's abseil would abort on orders of locks that gRPC uses safely.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  firmlog::interop::StockDriver driver;
  for (std::string command; std::cin >> command;) {
    std::cout << driver.Run(command) << '\n' << std::flush;
  }
}
