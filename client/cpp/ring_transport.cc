#include <memory>
#include <utility>

#include "client/cpp/transport.h"
#include "client/ring/connection.h"
#include "pmem/check.h"

namespace firmlog::client {
namespace {

class RingTransport final : public Transport {
 public:
  RingTransport(std::unique_ptr<ring::Connection> ring,
                std::shared_ptr<const std::atomic<bool>> silent)
      : ring_(std::move(ring)), silent_(std::move(silent)) {}

  bool Send(const BatchView& batch) override { return ring_->TrySubmit(batch); }
  void Flush() override {}

  absl::Status Poll(AnswerSink& sink) override {
    while (const ring::Completion* const answer = ring_->Peek()) {
      if ((answer->flags & ring::kCompletionFailed) != 0) {
        sink.OnAnswer(ring::ErrorOf(*answer), {});
      } else {
        const auto result = [answer](const auto& of) {
          return AppendResult{
              of.first_lsn, of.last_lsn, of.time_unix_nanos, of.log_id,
              (answer->flags & ring::kCompletionDuplicate) != 0};
        };
        const auto written = ring_->PeekParts();
        std::vector<AppendResult> parts(written.size());
        std::ranges::transform(written, parts.begin(), result);
        sink.OnAnswer(result(*answer), std::move(parts));
      }
      ring_->Pop();
    }
    if (silent_ != nullptr && *silent_) return WentSilent();
    if (!closed_) return absl::OkStatus();
    return MakeError({Reason::kUnavailable, Outcome::kUnknown},
                     "the daemon closed the ring");
  }

  void Wait(Duration timeout, Duration spin) override {
    closed_ = ring_->Wait(timeout, spin) == ring::WaitResult::kClosed;
  }

  bool spins() const override { return true; }

 private:
  const std::unique_ptr<ring::Connection> ring_;
  const std::shared_ptr<const std::atomic<bool>> silent_;
  bool closed_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> OpenRingTransport(
    const std::string& path, Time deadline,
    std::shared_ptr<const std::atomic<bool>> silent) {
  FIRMLOG_ASSIGN_OR_RETURN(auto ring, ring::Connection::Attach(path, deadline));
  return std::make_unique<RingTransport>(std::move(ring), std::move(silent));
}

}  // namespace firmlog::client
