#include "server/engine/read/last_matches.h"

#include <utility>

#include "firmlog/error.h"
#include "pmem/check.h"

namespace firmlog::engine {
namespace {

class LastMatchesReader final : public Reader {
 public:
  LastMatchesReader(std::unique_ptr<Reader> backwards, uint64_t end_lsn,
                    ReaderFromLsn open)
      : reader_(std::move(backwards)),
        open_(std::move(open)),
        end_lsn_(end_lsn),
        start_lsn_(reader_->end_lsn()) {}

  uint64_t log_id() const override { return reader_->log_id(); }
  uint64_t next_lsn() const override {
    return seeking_ ? 0 : reader_->next_lsn();
  }
  uint64_t end_lsn() const override {
    return seeking_ ? end_lsn_ : reader_->end_lsn();
  }

  absl::StatusOr<ReadProgress> Offer(size_t max_bytes,
                                     RecordTaker take) override {
    if (!seeking_) return reader_->Offer(max_bytes, take);
    FIRMLOG_ASSIGN_OR_RETURN(
        ReadProgress progress,
        reader_->Read(max_bytes, [this](const StoredRecord& match) {
          start_lsn_ = match.lsn;
        }));
    if (std::exchange(progress.finished, false)) {
      auto opened = open_(start_lsn_);
      // Matches that a trim has taken meanwhile are no longer among the last.
      while (HasReason(opened.status(), Reason::kTrimmed)) {
        opened = open_(DetailOf(opened.status()).actual);
      }
      FIRMLOG_ASSIGN_OR_RETURN(reader_, std::move(opened));
      seeking_ = false;
    }
    progress.reached_time.reset();
    return progress;
  }

  bool Watch(std::function<void()> wake) override {
    return reader_->Watch(std::move(wake));
  }
  bool Unwatch() override { return reader_->Unwatch(); }

 private:
  std::unique_ptr<Reader> reader_;
  const ReaderFromLsn open_;
  const uint64_t end_lsn_;
  uint64_t start_lsn_;
  bool seeking_ = true;
};

}  // namespace

std::unique_ptr<Reader> NewLastMatchesReader(std::unique_ptr<Reader> backwards,
                                             uint64_t end_lsn,
                                             ReaderFromLsn open) {
  return std::make_unique<LastMatchesReader>(std::move(backwards), end_lsn,
                                             std::move(open));
}

}  // namespace firmlog::engine
