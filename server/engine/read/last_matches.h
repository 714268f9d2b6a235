// A read that starts at the first of a log's last few matches.

#ifndef FIRMLOG_SERVER_ENGINE_READ_LAST_MATCHES_H_
#define FIRMLOG_SERVER_ENGINE_READ_LAST_MATCHES_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "server/engine/base/reader.h"

namespace firmlog::engine {

using ReaderFromLsn =
    std::function<absl::StatusOr<std::unique_ptr<Reader>>(uint64_t lsn)>;

// It first runs `backwards` to its end, in steps, with a next_lsn() of 0 and an
// end_lsn() of `end_lsn`. Then it is what `open` gives for the oldest record
// that this found or, if there was none, for where it began.
std::unique_ptr<Reader> NewLastMatchesReader(std::unique_ptr<Reader> backwards,
                                             uint64_t end_lsn,
                                             ReaderFromLsn open);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_READ_LAST_MATCHES_H_
