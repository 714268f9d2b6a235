// Opening a Reader on the archive.

#ifndef FIRMLOG_SERVER_ENGINE_READ_LOG_READER_H_
#define FIRMLOG_SERVER_ENGINE_READ_LOG_READER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "firmlog/types.h"
#include "server/engine/archive/archive.h"
#include "server/engine/base/reader.h"
#include "server/engine/read/key_history.h"

namespace firmlog::engine {

// Returns the log's next LSN, once all that the sequencer has dated so far is
// committed.
using SettledEnd = std::function<absl::StatusOr<uint64_t>(LogRef)>;

// `options` has no cursor. With a `key`, the records before its `log_end` are
// found by their links, `history_span` at a time. `archive` must outlive the
// reader.
absl::StatusOr<std::unique_ptr<Reader>> OpenLogReader(
    Archive& archive, LogRef log, const ReadOptions& options,
    const std::optional<KeySnapshot>& key, size_t history_span,
    SettledEnd settled_end);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_READ_LOG_READER_H_
