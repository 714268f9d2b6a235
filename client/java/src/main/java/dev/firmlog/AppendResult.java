package dev.firmlog;

/**
 * The records of one call are durable at [firstLsn, lastLsn].
 *
 * @param timeUnixNanos the time that the daemon gave them
 * @param duplicate they had been stored by an earlier attempt, and nothing was written now
 * @param logId the log's id, which is never reused
 */
public record AppendResult(
    long firstLsn, long lastLsn, long timeUnixNanos, boolean duplicate, long logId) {}
