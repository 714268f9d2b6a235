#include "tests/replication/simulated_clients.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "pmem/check.h"

namespace firmlog::test {

void SimulatedClients::Send(engine::Engine& engine, uint32_t lowest_level) {
  size_t index = random_() % producers_.size();
  if (lowest_level < engine::kAtomicLevel) index -= index % 3;
  Producer& producer = producers_[index];
  // A client that tires of waiting asks another member too.
  if (producer.in_flight >= (random_() % 16 == 0 ? 3 : 1)) return;
  ++producer.in_flight;
  std::string body;
  Operation batch{kLog,
                  AppendOp{.records = {{}}, .expected_next_lsn = UINT64_MAX}};
  if (random_() % 4 != 0) {
    const uint64_t sequence = producer.sequence;
    const std::string name = absl::StrCat("p", index);
    body = absl::StrCat(index, ":", sequence, ":");
    body.resize(body.size() + sequence * index * 37 % 500, '.');
    const AppendOp append{{{"", body}}};
    // A third are producers. The rest are clients, of which half commit.
    if (index % 3 == 0) {
      batch.action = AppendOp{append.records, name, sequence};
    } else {
      batch = {kLog, append, {index, sequence, sequence, /*resent=*/true}};
    }
    if (index % 3 == 1)
      batch.action = CommitOp{{{kLog, append}}, {{kLog, {name}}}};
  }
  calls_.emplace_back(batch, body, index, acknowledged_end_)
      .append.SubmitTo(engine);
}

absl::Status SimulatedClients::CollectAnswers() {
  absl::Status status;
  calls_.remove_if([&](Call& call) {
    if (!call.append.done()) return false;
    --producers_[call.producer].in_flight;
    status.Update(Check(call));
    return true;
  });
  return status;
}

absl::Status SimulatedClients::Check(Call& call) {
  OwnedAppend& append = call.append;
  const auto go_on = [&, &next = producers_[call.producer].sequence] {
    next = std::max({next, append.sequence + 1, append.stamp.number + 1});
  };
  if (append.status.ok()) {
    const AppendResult& result = append.appends()[0].result;
    go_on();
    ++acknowledged_;
    duplicates_ += result.duplicate;
    acknowledged_end_ = std::max(acknowledged_end_, result.last_lsn + 1);
    return Saw(result.first_lsn, call.body);
  }
  const ErrorDetail detail = DetailOf(append.status);
  // That holds for its other attempts too, on whichever member.
  if (append.resent && !absl::IsUnavailable(append.status) &&
      detail.outcome == Outcome::kNotWritten) {
    go_on();
    not_written_.insert(call.body);
    if (lsns_.contains(call.body)) {
      return absl::InternalError("a stored batch is called not written");
    }
  }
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
      (detail.reason == Reason::kAborted && append.resent) ||
      // The leader may not know yet of the last upgrade.
      absl::StartsWith(append.status.message(), "the group is too old") ||
      (detail.reason == Reason::kLogNotFound && call.acknowledged_end == 1);
  return expected ? absl::OkStatus()
                  : absl::InternalError(append.status.message());
}

absl::Status SimulatedClients::Saw(uint64_t lsn, std::string_view body) {
  if (not_written_.contains(body)) {
    return absl::InternalError(absl::StrCat("LSN ", lsn, " was not written"));
  }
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
  uint64_t last = 0;
  const auto check = [&](const engine::StoredRecord& stored) {
    if (const uint64_t before = std::exchange(last, stored.lsn);
        before != 0 && before + 1 != last)
      status.Update(absl::InternalError("a read has skipped records"));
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
