#include "tests/replication/simulated_clients.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "pmem/check.h"

namespace firmlog::test {

void SimulatedClients::Send(engine::Engine& engine) {
  const size_t index = random_() % producers_.size();
  Producer& producer = producers_[index];
  // A client that tires of waiting asks another member too.
  if (producer.in_flight >= (random_() % 16 == 0 ? 3 : 1)) return;
  ++producer.in_flight;
  AppendOp op{.records = {{"", ""}}, .expected_next_lsn = UINT64_MAX};
  if (random_() % 4 != 0) {
    std::string body = absl::StrCat(index, ":", producer.sequence, ":");
    body.resize(body.size() + producer.sequence * index * 37 % 500, '.');
    op = {{{"", body}}, absl::StrCat("p", index), producer.sequence};
  }
  calls_.emplace_back(op, index, acknowledged_end_).append.SubmitTo(engine);
}

absl::Status SimulatedClients::CollectAnswers() {
  absl::Status status;
  calls_.remove_if([&](const Call& call) {
    if (!call.append.done()) return false;
    --producers_[call.producer].in_flight;
    status.Update(Check(call));
    return true;
  });
  return status;
}

absl::Status SimulatedClients::Check(const Call& call) {
  const OwnedAppend& append = call.append;
  if (append.status.ok()) {
    Producer& producer = producers_[call.producer];
    producer.sequence = std::max(producer.sequence, append.sequence + 1);
    ++acknowledged_;
    duplicates_ += append.result.duplicate;
    acknowledged_end_ = std::max(acknowledged_end_, append.result.last_lsn + 1);
    return Saw(append.result.first_lsn, call.body);
  }
  const ErrorDetail detail = DetailOf(append.status);
  if (detail.reason == Reason::kConflict) {
    if (detail.actual < call.acknowledged_end) {
      return absl::InternalError(
          absl::StrFormat("a read gave the end %d after %d", detail.actual,
                          call.acknowledged_end));
    }
    acknowledged_end_ = std::max(acknowledged_end_, detail.actual);
    return absl::OkStatus();
  }
  const bool expected =
      absl::IsUnavailable(append.status) ||
      detail.reason == Reason::kDiskFull ||
      detail.reason == Reason::kSequenceExpired ||
      (detail.reason == Reason::kLogNotFound && call.acknowledged_end == 1);
  return expected ? absl::OkStatus()
                  : absl::InternalError(append.status.message());
}

absl::Status SimulatedClients::Saw(uint64_t lsn, std::string_view body) {
  const auto [known, is_new] = bodies_.try_emplace(lsn, body);
  if (known->second != body) {
    return absl::InternalError(absl::StrCat("two records have LSN ", lsn));
  }
  if (is_new && lsns_.emplace(body, lsn).first->second != lsn) {
    return absl::InternalError(absl::StrCat("LSN ", lsn, " is a repeat"));
  }
  return absl::OkStatus();
}

absl::Status SimulatedClients::CheckStaleRead(engine::Engine& engine,
                                              uint64_t& end_seen) {
  const auto reader = engine.NewReader(kLog, {.allow_stale = true}).Wait();
  if (HasReason(reader.status(), Reason::kLogNotFound) && end_seen == 0) {
    return absl::OkStatus();
  }
  FIRMLOG_RETURN_IF_ERROR(reader.status());
  absl::Status status;
  const auto check = [&](const engine::StoredRecord& stored) {
    status.Update(Saw(stored.lsn, stored.record.body));
  };
  for (engine::ReadProgress progress; !progress.finished;) {
    FIRMLOG_ASSIGN_OR_RETURN(progress, (*reader)->Read(1 << 20, check));
  }
  if ((*reader)->next_lsn() < end_seen) {
    return absl::InternalError("a member's reads went back");
  }
  end_seen = (*reader)->next_lsn();
  return status;
}

}  // namespace firmlog::test
