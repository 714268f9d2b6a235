// Looks after the queues that no worker may be looking at.

#ifndef FIRMLOG_SERVER_ENGINE_QUEUE_SURVEY_H_
#define FIRMLOG_SERVER_ENGINE_QUEUE_SURVEY_H_

#include "absl/status/statusor.h"
#include "server/engine/archive/archive.h"
#include "server/engine/queue/queue_service.h"
#include "server/engine/sequencer/command.h"

namespace firmlog::engine {

// The frame of a record that may since have been trimmed.
absl::StatusOr<Frame> FrameOfLsn(Scanner& scanner, uint64_t lsn);

// Posts the time of the queue's oldest unfinished record. May wait for the
// disk.
void PostOldest(Archive& archive, const QueueInfo& queue, QueueBoard& board);

// Does that for every queue, and opens those with leases that may run out, or
// dead letters to move. Call it about once a second, on a thread that may wait.
void SurveyQueues(Archive& archive, CommandRunner& runner, const Tuning& tuning,
                  QueueService& service);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_QUEUE_SURVEY_H_
