#include "firmlog/writer.h"

#include <utility>

#include "client/cpp/batch.h"
#include "client/cpp/pipeline.h"

namespace firmlog {

Writer::Writer(std::shared_ptr<client::Pipeline> pipeline,
               std::shared_ptr<client::Lane> lane, const ProducerInfo& start)
    : pipeline_(std::move(pipeline)), lane_(std::move(lane)), start_(start) {}

Writer::~Writer() = default;

absl::StatusOr<AppendResult> Writer::Append(const Records& records,
                                            const AppendOptions& options) {
  return pipeline_->Append(lane_, {}, {.records = records, .options = options})
      .Wait();
}

AppendFuture Writer::AppendAsync(const Records& records,
                                 const AppendOptions& options) {
  return pipeline_->Append(
      lane_, {},
      {.records = records, .options = options, .asynchronous = true});
}

absl::Status Writer::Flush() { return pipeline_->Flush(lane_.get()); }

WriterProgress Writer::progress() const {
  return pipeline_->ProgressOf(*lane_);
}

uint64_t Writer::log_id() const { return lane_->log_id; }

}  // namespace firmlog
