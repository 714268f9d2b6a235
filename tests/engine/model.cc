#include "tests/engine/model.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "firmlog/limits.h"

namespace firmlog::test {
namespace {

using absl::StrCat;
using Log = Model::Log;

uint64_t StoredBytes(const Log& log, const PlainRecord& record) {
  const uint64_t key_bytes =
      record.key.empty()
          ? 0
          : 2 + record.key.size() + (log.settings.index_keys ? 16 : 0);
  return 16 + key_bytes + record.body.size() + (record.writer_time ? 8 : 0);
}

uint64_t StoredBytesFrom(const Log& log, uint64_t lsn) {
  uint64_t bytes = 0;
  for (; lsn < log.next_lsn(); ++lsn) {
    bytes += StoredBytes(log, log.records[lsn - 1]);
  }
  return bytes;
}

std::optional<uint64_t> HeldFrom(const Log& log) {
  std::optional<uint64_t> held;
  for (const auto& [name, cursor] : log.cursors) {
    if (cursor.holds) held = std::min(held.value_or(-1), cursor.next_lsn);
  }
  return held;
}

std::string Duplicate(const Log& log, const Model::Batch& batch) {
  return StrCat("duplicate ", batch.first_lsn, " ",
                batch.first_lsn + batch.count - 1, " ",
                log.records[batch.first_lsn - 1].time);
}

// Empty if the batch is the producer's next.
std::string JudgeWrapping(const Log& log, const AppendOp& append) {
  const auto [epoch, number, may_begin] = *append.wrapping;
  const std::string out_of_order = "sequence_gap 0";
  if (!log.producers.contains(append.producer))
    return number == 0 || may_begin ? "" : out_of_order;
  if (epoch < log.epoch) return "conflict 0";
  if (epoch > log.epoch) return number == 0 ? "" : out_of_order;
  if (number == log.NextSequence(append.producer) % kSequenceWrap) return "";
  for (const Model::Batch& batch :
       std::views::reverse(log.producers.at(append.producer)) |
           std::views::take(kProducerWindowBatches)) {
    if (batch.sequence == number && batch.count == append.records.size())
      return Duplicate(log, batch);
  }
  return out_of_order;
}

// The lines for what few logs have.
std::string DumpExtras(const Log& log) {
  std::string text = log.note.empty() ? "" : StrCat("note ", log.note, "\n");
  for (const auto& [name, cursor] : log.cursors) {
    if (!cursor.note.empty())
      absl::StrAppend(&text, "note ", name, " ", cursor.note, "\n");
  }
  int64_t lead = 0;
  for (const Model::Record& record : log.records)
    lead = std::max(lead, record.writer_time.value_or(0) - record.time);
  if (lead != 0) absl::StrAppend(&text, "lead ", lead, "\n");
  if (log.producers.contains(kWrappingProducer)) {
    absl::StrAppend(&text, "wrapping ", log.epoch, " ",
                    log.NextSequence(kWrappingProducer) % kSequenceWrap, "\n");
  }
  return text;
}

std::string Retry(const Log& log, const AppendOp& append) {
  const uint64_t next = log.NextSequence(append.producer);
  size_t age = 0;
  for (const Model::Batch& batch :
       std::views::reverse(log.producers.at(append.producer))) {
    if (age++ == kProducerWindowBatches) break;
    if (batch.sequence > append.sequence) continue;
    if (batch.sequence != append.sequence ||
        log.RecordsOf(batch) != append.records) {
      return StrCat("sequence_reused ", next);
    }
    return Duplicate(log, batch);
  }
  return StrCat("sequence_expired ", next);
}

std::string ListRecords(const Log& log, uint64_t lsn,
                        const ReadOptions& options) {
  std::string text;
  for (uint64_t count = 0; lsn < log.next_lsn(); ++lsn) {
    const Model::Record& record = log.records[lsn - 1];
    if (record.time >= options.until_unix_nanos.value_or(INT64_MAX)) break;
    if (options.end_lsn != 0 && lsn >= options.end_lsn) break;
    if (record.time < options.min_time_unix_nanos.value_or(0)) continue;
    if (!options.key.empty() && record.key != options.key) continue;
    absl::StrAppend(
        &text, lsn, " ", record.time, " ", record.key, " ", record.body,
        record.writer_time ? StrCat(" ", *record.writer_time) : "", "\n");
    if (++count == options.limit) break;
  }
  return text;
}

// Applies each kind of action to a log that exists.
struct Visitor {
  Log& log;
  uint64_t& last_fence_token;
  int64_t now;
  bool only_checks = false;  // For the parts of a batch.

  std::string operator()(const CommitOp&) const { std::abort(); }

  std::string operator()(const AppendOp& append) const {
    if (append.wrapping) {
      if (std::string answer = JudgeWrapping(log, append); !answer.empty())
        return answer;
    } else if (!append.producer.empty()) {
      const uint64_t next = log.NextSequence(append.producer);
      if (append.sequence < next) return Retry(log, append);
      if (append.sequence > next) return StrCat("sequence_gap ", next);
    }
    if (append.fence_token != log.fence_token) {
      return StrCat("fenced ", log.fence_token);
    }
    const uint64_t first = log.next_lsn();
    if (append.expected_next_lsn != 0 && append.expected_next_lsn != first) {
      return StrCat("conflict ", first);
    }
    if (append.expected_key_lsn.has_value()) {
      if (!log.settings.index_keys) return "invalid_argument 0";
      const uint64_t actual = log.LastLsnOf(append.records[0].key);
      if (actual != append.expected_key_lsn) return StrCat("conflict ", actual);
    }
    if (log.settings.when_full == WhenFull::kRefuse &&
        log.settings.max_bytes != 0) {
      const uint64_t stored = StoredBytesFrom(log, log.first_lsn);
      uint64_t after = stored;
      for (const auto& record : append.records) {
        after += StoredBytes(log, record);
      }
      if (after > log.settings.max_bytes) {
        return StrCat("quota_exceeded ", stored);
      }
    }
    if (only_checks) return "ok";
    const int64_t time =
        log.records.empty() ? now : std::max(now, log.records.back().time);
    for (const auto& record : append.records) {
      log.records.push_back({record, time});
    }
    if (append.wrapping && std::exchange(log.epoch, append.wrapping->epoch) !=
                               append.wrapping->epoch) {
      log.producers.erase(append.producer);
    }
    if (!append.producer.empty()) {
      log.producers[append.producer].push_back(
          {append.wrapping ? append.wrapping->number : append.sequence, first,
           append.records.size()});
    }
    return StrCat(" ", first, " ", log.next_lsn() - 1, " ", time);
  }

  std::string operator()(const CreateOp&) const {
    return StrCat("log_exists ", log.id);
  }

  std::string operator()(const UpdateOp& op) const {
    LogSettings after = log.settings;
    after.max_age_seconds =
        op.update.max_age_seconds.value_or(after.max_age_seconds);
    after.max_bytes = op.update.max_bytes.value_or(after.max_bytes);
    after.when_full = op.update.when_full.value_or(after.when_full);
    after.trim_consumed = op.update.trim_consumed.value_or(after.trim_consumed);
    after.forget_keys = op.update.forget_keys.value_or(after.forget_keys);
    if (after.forget_keys && !after.index_keys) return "invalid_argument 0";
    if (after.is_protected && (after != log.settings || op.note))
      return "protected 0";
    const LogSettings& before = log.settings;
    // Less one, so that no limit is the highest.
    const bool drops = after.max_age_seconds - 1 < before.max_age_seconds - 1 ||
                       after.max_bytes - 1 < before.max_bytes - 1 ||
                       after.when_full < before.when_full ||
                       (after.trim_consumed && !before.trim_consumed) ||
                       (after.forget_keys && !before.forget_keys);
    if ((drops || op.update.fence_token != 0) &&
        op.update.fence_token != log.fence_token) {
      return StrCat("fenced ", log.fence_token);
    }
    after.is_protected = op.update.is_protected.value_or(after.is_protected);
    if (before.forget_keys) log.forgotten_below = log.first_lsn;
    log.settings = after;
    log.note = op.note.value_or(log.note);
    return "ok";
  }

  std::string MayDrop(uint64_t fence_token) const {
    if (log.settings.is_protected) return "protected 0";
    if (fence_token == log.fence_token) return "ok";
    return StrCat("fenced ", log.fence_token);
  }

  std::string operator()(const DeleteOp& op) const {
    return MayDrop(op.fence_token);
  }

  std::string operator()(const FenceOp&) const {
    log.fence_token = ++last_fence_token;
    return StrCat("token ", log.fence_token, " ", log.next_lsn());
  }

  std::string operator()(const TrimOp& op) const {
    if (std::string answer = MayDrop(op.fence_token); answer != "ok") {
      return answer;
    }
    if (op.before_lsn > log.next_lsn()) {
      return StrCat("out_of_range ", log.next_lsn());
    }
    log.first_lsn = std::max(
        log.first_lsn, std::min(op.before_lsn, HeldFrom(log).value_or(-1)));
    return StrCat("first ", log.first_lsn);
  }

  bool MaySet(const SetCursorOp& op, const Model::Cursor& cursor) const {
    using enum engine::CursorRights::Level;
    if (op.rights.level == kAdmin) return true;
    if (cursor.owner != 0) return cursor.owner == op.rights.identities[0];
    if (op.rights.level == kHold) return true;
    if (cursor.holds) return false;
    return !op.update.holds.value_or(false) ||
           (cursor.next_lsn == 0 && !log.settings.trim_consumed);
  }

  std::string operator()(const SetCursorOp& op) const {
    Model::Cursor cursor;
    if (log.cursors.contains(op.cursor)) cursor = log.cursors[op.cursor];
    if (!MaySet(op, cursor)) return "permission_denied 0";
    if (op.update.fence_token != 0 &&
        op.update.fence_token != log.fence_token) {
      return StrCat("fenced ", log.fence_token);
    }
    if (op.update.expected_next_lsn.value_or(cursor.next_lsn) !=
        cursor.next_lsn) {
      return StrCat("conflict ", cursor.next_lsn);
    }
    if (!cursor.holds && !op.rights.identities.empty())
      cursor.owner = op.rights.identities[0];
    cursor.next_lsn =
        op.update.next_lsn == 0 ? log.first_lsn : op.update.next_lsn;
    cursor.holds = op.update.holds.value_or(cursor.holds);
    if (!cursor.holds) cursor.owner = 0;
    if (cursor.next_lsn > log.next_lsn()) {
      return StrCat("out_of_range ", log.next_lsn());
    }
    if (cursor.holds && cursor.next_lsn < log.first_lsn) {
      return StrCat("trimmed ", log.first_lsn);
    }
    cursor.note = op.note.value_or(cursor.note);
    if (!only_checks) log.cursors[op.cursor] = cursor;
    return "ok";
  }

  std::string operator()(const DeleteCursorOp& op) const {
    return log.cursors.erase(op.cursor) != 0 ? "ok" : "cursor_not_found 0";
  }

  std::string operator()(const DeleteProducerOp& op) const {
    log.producers.erase(op.producer);
    return "ok";
  }

  std::string operator()(const ReadOp& op) const {
    const ReadOptions& options = op.options;
    uint64_t lsn = options.from_lsn;
    if (!options.cursor.empty()) {
      if (!log.cursors.contains(options.cursor)) return "cursor_not_found 0";
      lsn = log.cursors[options.cursor].next_lsn;
    }
    if (std::max(lsn, options.end_lsn) > log.next_lsn()) {
      return StrCat("out_of_range ", log.next_lsn());
    }
    if (lsn != 0 && lsn < log.first_lsn) {
      return StrCat("trimmed ", log.first_lsn);
    }
    for (lsn = std::max(lsn, log.first_lsn); lsn < log.next_lsn(); ++lsn) {
      if (log.records[lsn - 1].time >= options.since_unix_nanos.value_or(0) &&
          log.next_lsn() - lsn <= options.last.value_or(-1)) {
        break;
      }
    }
    return ListRecords(log, lsn, options);
  }

  std::string operator()(const RetainOp&) const {
    const LogSettings& settings = log.settings;
    const std::optional<uint64_t> held = HeldFrom(log);
    const auto age = static_cast<int64_t>(settings.max_age_seconds);
    for (uint64_t& lsn = log.first_lsn; lsn < held.value_or(log.next_lsn());
         ++lsn) {
      const bool consumed = settings.trim_consumed && held.has_value();
      const bool old =
          age != 0 && log.records[lsn - 1].time < now - age * 1'000'000'000;
      const bool surplus = settings.max_bytes != 0 &&
                           settings.when_full == WhenFull::kDropOldest &&
                           StoredBytesFrom(log, lsn) > settings.max_bytes &&
                           lsn + 1 < log.next_lsn();
      if (!consumed && !old && !surplus) break;
    }
    return "ok";
  }
};

// What a retry must repeat.
std::string ContentOf(const CommitOp& commit) {
  std::string text;
  for (const auto& [log, append] : commit.appends) {
    text += log;
    for (const auto& [key, body, time] : append.records) {
      absl::StrAppend(&text, "/", key, "/", body, "/", time.value_or(-1));
    }
  }
  for (const auto& [log, set] : commit.cursors) {
    absl::StrAppend(&text, log, set.cursor, "/", set.update.next_lsn);
  }
  return text;
}

}  // namespace

uint64_t Model::Log::NextSequence(const std::string& producer) const {
  const auto found = producers.find(producer);
  if (found == producers.end()) return 1;
  return found->second.back().sequence + found->second.back().count;
}

uint64_t Model::Log::LastLsnOf(const std::string& key) const {
  uint64_t lsn = records.size();
  while (lsn != 0 && records[lsn - 1].key != key) --lsn;
  return lsn < (settings.forget_keys ? first_lsn : forgotten_below) ? 0 : lsn;
}

std::vector<PlainRecord> Model::Log::RecordsOf(const Batch& batch) const {
  const Record* const first = &records[batch.first_lsn - 1];
  return {first, first + batch.count};
}

std::string Model::Judge(const CommitOp& commit, bool is_open, int64_t now) {
  std::string answer = "stored";
  std::set<std::pair<std::string, std::string>> seen;
  const auto passes = [&](const std::string& log, const auto& part,
                          const std::string& cursor) {
    std::string verdict = "log_not_found 0";
    if (logs_.contains(log)) {
      verdict = Visitor{logs_[log], last_fence_token_, now, true}(part);
    }
    // Quotas are looked at last.
    if (verdict.starts_with("quota")) {
      if (answer == "stored") answer = verdict;
      verdict = "ok";
    }
    if (verdict == "ok" && !seen.emplace(log, cursor).second) {
      verdict = "invalid_argument 0";
    }
    if (verdict != "ok") answer = verdict;
    return verdict == "ok";
  };
  for (const auto& [log, set] : commit.cursors) {
    if (!passes(log, set, set.cursor)) return answer;
  }
  for (const auto& [log, append] : commit.appends) {
    if (!passes(log, append, "")) return answer;
  }
  return is_open ? answer : "aborted 0";
}

std::string Model::ApplyBatch(const CommitOp& commit,
                              const Numbering& numbering, int64_t now) {
  Client nobody;
  Client& client = numbering.client == 0 ? nobody : clients_[numbering.client];
  if (numbering.number < client.floor) return "sequence_expired 0";
  if (client.stored.contains(numbering.number)) {
    const Stored& stored = client.stored[numbering.number];
    return stored.content == ContentOf(commit) ? "duplicate" + stored.places
                                               : "sequence_reused 0";
  }
  const bool is_open =
      numbering.client == 0 || numbering.number > client.last_number;
  std::string answer = Judge(commit, is_open, now);
  if (answer == "stored" ||
      (is_open && numbering.resent && !answer.starts_with("duplicate"))) {
    client.last_number = numbering.number;
    client.floor = std::max(client.floor, numbering.answered_below);
    client.stored.erase(client.stored.begin(),
                        client.stored.lower_bound(client.floor));
  }
  if (answer != "stored") return answer;
  std::string places;
  for (const auto& [log, set] : commit.cursors) {
    Visitor{logs_[log], last_fence_token_, now}(set);
  }
  for (const auto& [log, append] : commit.appends) {
    places += Visitor{logs_[log], last_fence_token_, now}(append);
  }
  client.stored[numbering.number] = {ContentOf(commit), places};
  return answer + places;
}

std::string Model::Apply(const Operation& operation, int64_t now) {
  if (const auto* const commit = std::get_if<CommitOp>(&operation.action)) {
    return ApplyBatch(*commit, operation.numbering, now);
  }
  if (const auto* const append = std::get_if<AppendOp>(&operation.action)) {
    return ApplyBatch({{{operation.log, *append}}}, operation.numbering, now);
  }
  const auto found = logs_.find(operation.log);
  if (found == logs_.end()) {
    const auto* const create = std::get_if<CreateOp>(&operation.action);
    if (create == nullptr) return "log_not_found 0";
    logs_[operation.log] = {.id = ++last_log_id_,
                            .settings = create->settings,
                            .note = create->note.value_or("")};
    return StrCat("id ", last_log_id_);
  }
  std::string answer = std::visit(
      Visitor{found->second, last_fence_token_, now}, operation.action);
  if (std::holds_alternative<DeleteOp>(operation.action) && answer == "ok") {
    logs_.erase(found);
  }
  return answer;
}

std::string Model::Dump() const {
  std::string text;
  for (const auto& [name, log] : logs_) {
    const LogSettings& settings = log.settings;
    absl::StrAppend(&text, "log ", name, " ", log.id, " ", log.first_lsn, " ",
                    log.next_lsn(), " ", StoredBytesFrom(log, log.first_lsn),
                    " ", log.fence_token, "\nsettings ", settings.index_keys,
                    " ", settings.max_age_seconds, " ", settings.max_bytes, " ",
                    static_cast<int>(settings.when_full), " ",
                    settings.trim_consumed, " ", settings.is_protected,
                    settings.forget_keys ? " forgets" : "", "\n",
                    ListRecords(log, log.first_lsn, {}));
    for (const auto& [cursor_name, cursor] : log.cursors) {
      absl::StrAppend(&text, "cursor ", cursor_name, " ", cursor.next_lsn, " ",
                      cursor.holds, "\n");
    }
    for (const std::string& producer : KnownProducers()) {
      absl::StrAppend(&text, "producer ", log.NextSequence(producer), "\n");
    }
    text += DumpExtras(log);
    if (!settings.index_keys) continue;
    for (const std::string& key : KnownKeys()) {
      const uint64_t lsn = log.LastLsnOf(key);
      absl::StrAppend(&text, "key ", lsn, " ",
                      lsn >= log.first_lsn ? log.records[lsn - 1].body : "",
                      "\n");
    }
  }
  for (const auto& [id, client] : clients_) {
    if (client.last_number == 0) continue;
    absl::StrAppend(&text, "client ", id, " ", client.last_number, " ",
                    client.floor, "\n");
  }
  return text;
}

const std::vector<std::string>& KnownKeys() {
  static const std::vector<std::string> kKeys = {
      "a", "b", "order-17", "order-18",
      // The index keeps this one as a digest.
      std::string(kShortKeyBytes + 44, 'k')};
  return kKeys;
}

const std::vector<std::string>& KnownProducers() {
  static const std::vector<std::string> kProducers = {"p", "q", "relay"};
  return kProducers;
}

}  // namespace firmlog::test
