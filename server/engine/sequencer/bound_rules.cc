#include "server/engine/sequencer/bound_rules.h"

#include <map>
#include <set>
#include <string_view>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/format/archive_format.h"
#include "server/engine/sequencer/cursor_rules.h"

namespace firmlog::engine {
namespace {

// The rows that an entry adds.
struct Growth {
  size_t keys = 0;  // At most.
  size_t producers = 0;
  size_t cursors = 0;
  size_t note_rows = 0;
  size_t client_rows = 0;  // At most.
  size_t queue_rows = 0;   // At most.
};

[[gnu::cold]] std::set<std::string_view> NewKeys(const State& state,
                                                 const AppendEntry& entry) {
  std::set<std::string_view> fresh;
  if (entry.fields.link_count == 0) return fresh;
  for (std::string_view rest = entry.records; !rest.empty();) {
    const std::string_view key = NextRecord(rest).key;
    if (!key.empty() &&
        state.keys().Find({entry.fields.log_id, key}).lsn == 0) {
      fresh.insert(key);
    }
  }
  return fresh;
}

// Only rows that are really new count, so that a queue on a full disk can
// drain.
[[gnu::cold]] size_t NewQueuePages(const State& state,
                                   const ProgressEntry& entry) {
  const QueueTable::Queue& queue = *state.queues().Find(entry.fields.queue_id);
  std::set<uint64_t> spans;
  uint64_t floor = state.queues().Row(queue).floor;
  entry.ForEachFinished([&](uint64_t lsn) {
    const uint64_t begin = lsn - lsn % FinishedRow::kSpan;
    if (lsn == floor) ++floor;
    if (lsn > floor && !queue.finished.contains(begin)) spans.insert(begin);
  });
  size_t noted = 0;
  entry.ForEachAttempts([&](const AttemptsFields& attempts, std::string_view) {
    noted += queue.attempts.contains(attempts.lsn) ? 0 : 1;
  });
  return state.heap().NewPagesFor(kFinishedRow, sizeof(FinishedRow),
                                  spans.size()) +
         state.heap().NewPagesFor(kAttemptsRow, sizeof(AttemptsRow), noted);
}

[[gnu::cold]] size_t NewPages(const State& state, const AtomicEntry& entry,
                              const Growth& growth) {
  std::map<size_t, size_t> rows_by_size;
  for (const AppendEntry& append : entry.appends) {
    for (const std::string_view key : NewKeys(state, append)) {
      ++rows_by_size[KeyIndex::RowBytes(key)];
    }
  }
  const RowHeap& heap = state.heap();
  size_t pages =
      heap.NewPagesFor(kProducerRow, sizeof(ProducerRow), growth.producers) +
      heap.NewPagesFor(kCursorRow, sizeof(CursorRow), growth.cursors) +
      heap.NewPagesFor(kNoteRow, sizeof(NoteRow), growth.note_rows) +
      heap.NewPagesFor(
          kClientRow, sizeof(ClientRow),
          growth.client_rows == 0 ? 0 : state.clients().NewRowsFor(entry));
  for (const auto& [size, rows] : rows_by_size) {
    pages += heap.NewPagesFor(kKeyRow, size, rows);
  }
  return pages;
}

// Temporary ones are counted apart, so that they never crowd out named ones.
absl::Status CheckRoomForProducer(const State& state, const StateLimits& limits,
                                  const State::Log& log, bool temporary) {
  const uint64_t in_store = temporary ? state.counts().temporary_producers
                                      : state.counts().named_producers;
  const uint64_t in_log = temporary
                              ? log.temporary_producers
                              : log.producers.size() - log.temporary_producers;
  const bool store_is_full = in_store >= limits.producers;
  if (!store_is_full && in_log < limits.producers_per_log())
    return absl::OkStatus();
  return LimitReached(
      absl::StrFormat("%s producers %s", temporary ? "temporary" : "named",
                      store_is_full
                          ? "in the store"
                          : "on log " + Quote(state.Row(log).name.view())),
      store_is_full ? limits.producers : limits.producers_per_log(),
      temporary ? "each goes 5 minutes after its last append, so keep clients "
                  "open, or raise --max-producers"
                : "delete some, or raise --max-producers");
}

// A log that is over a lowered limit still takes its known keys.
absl::Status CheckRoomInLog(const State& state, const StateLimits& limits,
                            const LogRow& log, const AppendEntry& entry) {
  if (log.settings.when_full == WhenFull::kRefuse &&
      log.settings.max_bytes != 0 &&
      log.stored_bytes() + FrameBytes(entry) > log.settings.max_bytes) {
    return Refusal(
        Reason::kQuotaExceeded,
        absl::StrFormat("log %s is full: it holds %d bytes, the batch "
                        "takes %d, and its quota is %d",
                        Quote(log.name.view()), log.stored_bytes(),
                        FrameBytes(entry), log.settings.max_bytes),
        log.stored_bytes());
  }
  if (log.key_count + entry.fields.link_count <= limits.keys_per_log) {
    return absl::OkStatus();
  }
  const size_t fresh = NewKeys(state, entry).size();
  if (fresh == 0 || log.key_count + fresh <= limits.keys_per_log) {
    return absl::OkStatus();
  }
  return LimitReached(
      "indexed keys in log " + Quote(log.name.view()), limits.keys_per_log,
      "trim it with --forget-keys set, or raise --max-log-keys");
}

[[gnu::cold]] absl::Status CheckRoomForKeys(const State& state,
                                            const StateLimits& limits,
                                            const AtomicEntry& entry) {
  size_t fresh = 0;
  for (const AppendEntry& append : entry.appends) {
    fresh += NewKeys(state, append).size();
  }
  if (fresh == 0 || state.counts().keys + fresh <= limits.keys) {
    return absl::OkStatus();
  }
  return LimitReached(
      "indexed keys in the store", limits.keys,
      "delete a log, trim one with --forget-keys set, or raise --max-keys");
}

absl::Status CheckRoomForClient(const ClientTable& clients,
                                const StateLimits& limits,
                                const AtomicEntry& entry) {
  const size_t rows = clients.NewRowsFor(entry);
  if (rows == 0) return absl::OkStatus();
  const auto refuse = [](const char* whose, uint64_t limit) {
    return LimitReached(absl::StrFormat("rows for %s", whose), limit,
                        "a client's go 5 minutes after its last append, so "
                        "keep clients open, or raise --max-client-rows");
  };
  if (clients.rows() + rows > limits.client_rows) {
    return refuse("clients", limits.client_rows);
  }
  // So callers that may only read can never keep a writer out.
  const uint64_t account = ClientTable::AccountOf(entry);
  const uint64_t quarter = limits.client_rows_per_log();
  const bool reads = ClientTable::IsOfReaders(account);
  if (reads && clients.readers_rows() + rows > 2 * quarter) {
    return refuse("clients that only move cursors", 2 * quarter);
  }
  const uint64_t share = reads ? (quarter + 1) / 2 : quarter;
  return clients.RowsIn(account) + rows > share
             ? refuse("the clients of this log", share)
             : absl::OkStatus();
}

}  // namespace

absl::Status CheckEntryBounds(const State& state, const StateLimits& limits,
                              const AtomicEntry& entry,
                              std::span<const AppendTarget> targets) {
  Growth growth;
  for (size_t i = 0; i < targets.size(); ++i) {
    const AppendEntry& append = entry.appends[i];
    const State::Log& log = *targets[i].log;
    FIRMLOG_RETURN_IF_ERROR(
        CheckRoomInLog(state, limits, state.Row(log), append));
    growth.keys += append.fields.link_count;
    if (append.producer.empty() || targets[i].producer != 0) continue;
    ++growth.producers;
    FIRMLOG_RETURN_IF_ERROR(CheckRoomForProducer(
        state, limits, log, append.producer[0] == kTemporaryProducerPrefix));
  }
  if (growth.keys != 0 && state.counts().keys + growth.keys > limits.keys) {
    FIRMLOG_RETURN_IF_ERROR(CheckRoomForKeys(state, limits, entry));
  }
  if (!entry.cursors.empty()) {
    FIRMLOG_ASSIGN_OR_RETURN(growth.cursors,
                             CountNewCursors(state, limits, entry.cursors));
  }
  for (const SetCursorEntry& cursor : entry.cursors) {
    const size_t rows = NoteRow::CountFor(cursor.note.value_or("").size());
    if (rows != 0)
      growth.note_rows +=
          rows -
          std::min(rows, state.notes().RowsOf(cursor.log_id, cursor.name));
  }
  if (entry.fields.stamp.number != 0) {
    growth.client_rows = 1 + targets.size() / kReceiptsInRow;
    // Below the smallest share, no limit is near.
    if (8 * (state.clients().rows() + growth.client_rows) >
        limits.client_rows) {
      FIRMLOG_RETURN_IF_ERROR(
          CheckRoomForClient(state.clients(), limits, entry));
    }
  }
  if (entry.progress) {
    growth.queue_rows =
        entry.progress->fields.finished_count +
        entry.progress->attempts.size() / sizeof(AttemptsFields);
  }
  if (state.MayGrowBy(growth.queue_rows + growth.keys + growth.producers +
                      growth.cursors + growth.note_rows + growth.client_rows)) {
    return absl::OkStatus();
  }
  const size_t pages = NewPages(state, entry, growth);
  const size_t queue_pages =
      entry.progress ? NewQueuePages(state, *entry.progress) : 0;
  return state.MayGrowBy(pages) && state.heap().MayGrowBy(pages + queue_pages)
             ? absl::OkStatus()
             : state.NoRoomError();
}

}  // namespace firmlog::engine
