// A Work call, through generated stubs.

#ifndef FIRMLOG_TESTS_SERVER_WORK_STREAM_H_
#define FIRMLOG_TESTS_SERVER_WORK_STREAM_H_

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "tests/server/rpc.h"

namespace firmlog::test {

// Cancelled on destruction.
class WorkStream {
 public:
  // `rest` is more of the first message, in text format.
  WorkStream(Rpc& rpc, const std::string& rest, const std::string& token = "") {
    static int count = 0;
    if (!token.empty())
      context_.AddMetadata("authorization", "Bearer " + token);
    stream_ = rpc.stub().Work(&context_);
    auto first = FromText<v1::WorkRequest>(rest);
    v1::Worker& worker = *first.mutable_worker();
    worker.set_log("log");
    if (worker.queue().empty()) worker.set_queue("q");
    if (worker.id().empty()) worker.set_id(absl::StrFormat("%016d", ++count));
    Send(first);
  }
  ~WorkStream() {
    context_.TryCancel();
    Finish().IgnoreError();
  }

  void Send(const v1::WorkRequest& request) { stream_->Write(request); }

  absl::StatusOr<v1::Delivery> Take() {
    while (deliveries_.empty()) FIRMLOG_RETURN_IF_ERROR(Receive());
    v1::Delivery first = std::move(deliveries_.front());
    deliveries_.pop_front();
    return first;
  }

  // `rest` is more of the settlement, in text format.
  absl::Status Settle(const v1::Delivery& delivery,
                      const std::string& rest = "") {
    v1::WorkRequest request;
    v1::Settlement& settlement = *request.add_settlements() =
        FromText<v1::Settlement>(rest);
    settlement.set_lsn(delivery.record().lsn());
    settlement.set_token(delivery.token());
    Send(request);
    while (!answers_.contains(delivery.token()))
      FIRMLOG_RETURN_IF_ERROR(Receive());
    return answers_.extract(delivery.token()).mapped();
  }

  // Waits for the call's end.
  absl::Status Finish() {
    while (!status_) Receive().IgnoreError();
    return *status_;
  }

 private:
  absl::Status Receive() {
    v1::WorkResponse response;
    if (!status_ && !stream_->Read(&response))
      status_ = FromGrpcStatus(stream_->Finish());
    if (status_)
      return status_->ok() ? absl::OutOfRangeError("the call has ended")
                           : *status_;
    for (const uint64_t token : response.settled())
      answers_[token] = absl::OkStatus();
    for (const auto& each : response.refused())
      answers_[each.token()] = FromProto(each.error());
    deliveries_.insert(deliveries_.end(), response.deliveries().begin(),
                       response.deliveries().end());
    return absl::OkStatus();
  }

  PatientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::WorkRequest, v1::WorkResponse>>
      stream_;
  std::deque<v1::Delivery> deliveries_;
  std::map<uint64_t, absl::Status> answers_;
  std::optional<absl::Status> status_;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_SERVER_WORK_STREAM_H_
