#include "tests/engine/workload.h"

#include <array>

namespace firmlog::test {

uint64_t Workload::AnyLsn(const Model::Log& log) {
  const uint64_t low = log.first_lsn - 1;
  return low + Below(log.next_lsn() + 2 - low);
}

// Sizes repeat, so that a new entry often ends where a lost one did. Zeros and
// ones are the hard cases for a count of set bits.
std::string Workload::AnyBody() {
  constexpr std::array<size_t, 8> kSizes = {0, 16, 16, 16, 40, 200, 600, 1500};
  constexpr std::array<char, 3> kFillers = {'\0', '\xff', 'x'};
  std::string body = std::to_string(++bodies_);
  body.resize(kSizes[Below(kSizes.size())], kFillers[Below(kFillers.size())]);
  return body;
}

SettingsUpdate Workload::AnyUpdate(const Model::Log& log) {
  SettingsUpdate update{.is_protected = OneIn(8),
                        .fence_token = OneIn(4) ? 0 : Near(log.fence_token)};
  if (OneIn(3)) update.max_age_seconds = Below(3) * 20;
  if (OneIn(3)) update.max_bytes = Below(3) * 9000;
  if (OneIn(3)) {
    update.when_full = OneIn(4) ? WhenFull::kRefuse : WhenFull::kDropOldest;
  }
  if (OneIn(3)) update.trim_consumed = OneIn(2);
  if (OneIn(2)) update.forget_keys = OneIn(2);
  return update;
}

AppendOp Workload::AnyAppend(const Model::Log& log) {
  AppendOp append{.fence_token = OneIn(20) ? 0 : log.fence_token};
  const bool one_key = OneIn(6);
  const std::string& key = AnyOf(KnownKeys());
  for (uint64_t count = OneIn(3) ? 1 + Below(4) : 1; count != 0; --count) {
    append.records.push_back(
        {one_key ? key : (OneIn(3) ? AnyOf(KnownKeys()) : ""), AnyBody()});
    if (OneIn(4)) append.records.back().writer_time = Below(uint64_t{1} << 52);
  }
  if (OneIn(2)) {
    append.producer = AnyOf(KnownProducers());
    append.sequence = Near(log.NextSequence(append.producer));
    const auto sent = log.producers.find(append.producer);
    if (sent != log.producers.end() && OneIn(5)) {
      const Model::Batch& batch = sent->second[Below(sent->second.size())];
      append.sequence = Near(batch.sequence);
      if (!OneIn(6)) append.records = log.RecordsOf(batch);
      return append;
    }
  }
  if (OneIn(8)) append.expected_next_lsn = Near(log.next_lsn());
  if (one_key && OneIn(2)) append.expected_key_lsn = Near(log.LastLsnOf(key));
  return append;
}

AppendOp Workload::AnyWrappingAppend(const Model::Log& log) {
  AppendOp append{AnyAppend(log).records, kWrappingProducer, 0,
                  log.fence_token};
  uint64_t number = kSequenceWrap - Below(8);
  const auto sent = log.producers.find(kWrappingProducer);
  if (sent != log.producers.end()) {
    const Model::Batch& batch = sent->second[Below(sent->second.size())];
    const bool repeats = OneIn(4);
    number =
        Near(repeats ? batch.sequence : log.NextSequence(kWrappingProducer));
    if (repeats && !OneIn(6)) append.records.resize(batch.count);
  }
  const uint64_t epoch = OneIn(12) ? Below(log.epoch + 2) : log.epoch;
  if (epoch != log.epoch && !OneIn(4)) number = 0;
  append.wrapping = {static_cast<uint16_t>(epoch),
                     static_cast<uint32_t>(number % kSequenceWrap), !OneIn(4)};
  return append;
}

std::optional<std::string> Workload::AnyNote() {
  if (OneIn(2)) return std::nullopt;
  return AnyBody().substr(0, 600);
}

ReadOp Workload::AnyRead(const Model::Log& log, int64_t now) {
  const auto any_time = [&] {
    return log.records.empty() ? now
                               : log.records[Below(log.records.size())].time +
                                     static_cast<int64_t>(Below(2));
  };
  ReadOptions options;
  const uint64_t start = Below(5);
  if (start == 0) options.from_lsn = AnyLsn(log);
  if (start == 1) options.since_unix_nanos = any_time();
  if (start == 2) options.last = Below(20);
  if (start == 3) options.cursor = "c0";
  if (OneIn(4)) options.until_unix_nanos = any_time();
  if (OneIn(4)) options.min_time_unix_nanos = any_time();
  if (OneIn(4)) options.end_lsn = AnyLsn(log);
  if (OneIn(4)) options.limit = Below(5);
  if (OneIn(2)) options.key = AnyOf(KnownKeys());
  return {options};
}

SetCursorOp Workload::AnyCursorMove(const Model::Log& log) {
  const std::string cursor = "c" + std::to_string(Below(2));
  SetCursorOp set{cursor, {.next_lsn = AnyLsn(log)}};
  if (OneIn(2)) set.update.holds = OneIn(2);
  if (OneIn(2)) {
    using enum engine::CursorRights::Level;
    set.rights = {OneIn(2) ? kRead : kHold, {1 + Below(2)}};
  }
  if (OneIn(2) && log.cursors.contains(cursor)) {
    set.update.expected_next_lsn = Near(log.cursors.at(cursor).next_lsn);
  }
  if (OneIn(4)) set.update.fence_token = Near(log.fence_token);
  return set;
}

CommitOp Workload::AnyCommit(const Model& model) {
  CommitOp commit;
  while (commit.appends.empty() && commit.cursors.empty()) {
    for (const auto& [name, log] : model.logs()) {
      if (OneIn(6)) {
        commit.cursors.emplace_back(name, AnyCursorMove(log));
        if (commit.cursors.size() == 1)
          commit.cursors[0].second.note = AnyNote();
      }
      // No more would fit in the tiny journal.
      if (commit.appends.size() == 3 || OneIn(3)) continue;
      AppendOp append = AnyAppend(log);
      append.records.resize(1);
      append.producer.clear();
      append.sequence = 0;
      commit.appends.emplace_back(OneIn(50) ? "log-0" : name, append);
    }
  }
  return commit;
}

Operation Workload::Next(const Model& model, int64_t now) {
  if (!numbered_.empty() && OneIn(7)) {
    Operation again = numbered_[Below(numbered_.size())];
    again.numbering.resent = !OneIn(4);
    if (OneIn(10)) again.log = "log-0";
    return again;
  }
  Operation operation = AnyOperation(model, now);
  const auto* const append = std::get_if<AppendOp>(&operation.action);
  if (!operation.is_batch() || (append != nullptr && append->wrapping) ||
      OneIn(3))
    return operation;
  // Lags that are long enough for a client to have several rows.
  ++numbers_;
  const uint64_t lag = std::min(numbers_ / 200 % 2 * 80 + Below(4), numbers_);
  operation.numbering = {1 + Below(kKnownClients), numbers_, numbers_ - lag,
                         OneIn(8)};
  numbered_.push_back(operation);
  if (numbered_.size() > 12) numbered_.erase(numbered_.begin() + OneIn(2));
  return operation;
}

Operation Workload::AnyOperation(const Model& model, int64_t now) {
  const std::string name = "log-" + std::to_string(Below(4));
  const auto found = model.logs().find(name);
  if (found == model.logs().end()) {
    if (OneIn(8)) return {name, AnyAppend({})};
    const bool keyed = OneIn(2);
    return {name,
            CreateOp{{.index_keys = keyed, .forget_keys = keyed && OneIn(2)},
                     AnyNote()}};
  }
  const Model::Log& log = found->second;
  const std::string cursor = "c" + std::to_string(Below(2));
  switch (Below(100)) {
    case 0:
      if (OneIn(2)) return {name, CreateOp{}};
      return {name, DeleteOp{Near(log.fence_token)}};
    case 1:
      return {name, UpdateOp{AnyUpdate(log), AnyNote()}};
    case 2:
      return {name, FenceOp{}};
    case 3:
    case 4:
      return {name, TrimOp{AnyLsn(log), Near(log.fence_token)}};
    case 5:
    case 6:
      return {name, AnyCursorMove(log)};
    case 7:
      if (OneIn(2)) return {name, DeleteCursorOp{cursor}};
      return {name, DeleteProducerOp{AnyOf(KnownProducers())}};
    case 8:
    case 9:
    case 10:
    case 11:
      return {name, AnyRead(log, now)};
    default:
      if (OneIn(5)) return {"", AnyCommit(model)};
      return {name, OneIn(6) ? AnyWrappingAppend(log) : AnyAppend(log)};
  }
}

}  // namespace firmlog::test
