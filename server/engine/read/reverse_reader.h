// Reading a log newest first.

#ifndef FIRMLOG_SERVER_ENGINE_READ_REVERSE_READER_H_
#define FIRMLOG_SERVER_ENGINE_READ_REVERSE_READER_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "firmlog/types.h"
#include "server/engine/archive/archive.h"
#include "server/engine/base/reader.h"
#include "server/engine/read/key_history.h"
#include "server/engine/read/scanner.h"

namespace firmlog::engine {

// Reads the log of `scanner`, which it uses only in this call. `options` has
// neither a cursor nor `last`, and does not follow. With a `key`, it goes by
// that key's links. `archive` must outlive the reader.
absl::StatusOr<std::unique_ptr<Reader>> OpenReverseReader(
    Archive& archive, Scanner& scanner, const ReadOptions& options,
    const std::optional<KeySnapshot>& key);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_READ_REVERSE_READER_H_
