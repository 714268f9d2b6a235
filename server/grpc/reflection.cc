// grpc.reflection.v1.ServerReflection.

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include "reflection.pb.h"
#include "server/grpc/bounds.h"
#include "server/grpc/calls.h"

namespace firmlog::server {
namespace {

namespace reflection = grpc::reflection::v1;
using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;

void AddFile(const FileDescriptor& file,
             reflection::FileDescriptorResponse& out) {
  google::protobuf::FileDescriptorProto described;
  file.CopyTo(&described);
  file.CopyJsonNameTo(&described);
  out.add_file_descriptor_proto(described.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) {
    AddFile(*file.dependency(i), out);
  }
}

// None of the API's messages has extensions.
reflection::ServerReflectionResponse Reflect(
    const reflection::ServerReflectionRequest& question) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  reflection::ServerReflectionResponse answer;
  answer.set_valid_host(question.host());
  *answer.mutable_original_request() = question;
  const FileDescriptor* file = nullptr;
  if (question.has_file_by_filename()) {
    file = pool.FindFileByName(question.file_by_filename());
  } else if (question.has_file_containing_symbol()) {
    file = pool.FindFileContainingSymbol(question.file_containing_symbol());
  }
  const std::string& extended = question.all_extension_numbers_of_type();
  if (file != nullptr) {
    AddFile(*file, *answer.mutable_file_descriptor_response());
  } else if (question.has_list_services()) {
    for (const char* const name : kServiceNames) {
      answer.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (pool.FindMessageTypeByName(extended) != nullptr) {
    answer.mutable_all_extension_numbers_response()->set_base_type_name(
        extended);
  } else {
    reflection::ErrorResponse& error = *answer.mutable_error_response();
    error.set_error_code(static_cast<int>(absl::StatusCode::kNotFound));
    error.set_error_message("the daemon knows no such name");
  }
  return answer;
}

}  // namespace

net::Routine ServeReflection(Rpc& rpc) {
  rpc.stream.LimitInput(kMaxOtherMessageBytes, /*is_due=*/false);
  for (;;) {
    if (rpc.call.stopped()) co_return StoppingError();
    if (!rpc.stream.Drained() || !rpc.stream.HasInput(kMaxOtherMessageBytes)) {
      co_await rpc.call.Progress();
      continue;
    }
    if (rpc.stream.exhausted()) co_return absl::OkStatus();
    const auto bytes = rpc.Take(kMaxOtherMessageBytes);
    reflection::ServerReflectionRequest question;
    absl::Status status =
        bytes.ok() ? ParseRequest(*bytes, question) : bytes.status();
    if (!status.ok()) co_return status;
    // Or many questions in one packet would hold up the loop's appends.
    co_await rpc.call.MoveTo(rpc.commons.control_workers);
    const std::string answer = Reflect(question).SerializeAsString();
    co_await rpc.call.MoveToLoop();
    rpc.stream.Write(answer);
  }
}

}  // namespace firmlog::server
