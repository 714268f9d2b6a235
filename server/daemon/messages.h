// Standard error, behind a bounded queue, so that no thread waits for it.

#ifndef FIRMLOG_SERVER_DAEMON_MESSAGES_H_
#define FIRMLOG_SERVER_DAEMON_MESSAGES_H_

#include <cstdint>

namespace firmlog::server {

// From now on, one thread writes whatever goes to spdlog or to `stderr`. Lines
// that do not fit the queue, or cannot be written, are dropped and counted.
// exit() and abort() flush it. Call it once, before other threads start.
void QueueMessages();

// These two wait for the queue for about a second at most. Signal-safe.
void FlushMessages();
[[noreturn]] void ExitAtOnce(int exit_code);

uint64_t DroppedMessages();

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_MESSAGES_H_
