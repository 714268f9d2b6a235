package dev.firmlog;

import java.util.Objects;

/** The records of one call are durable at [firstLsn, lastLsn]. Immutable. */
public final class AppendResult {
  private final long firstLsn;
  private final long lastLsn;
  private final long timeUnixNanos;
  private final boolean duplicate;
  private final long logId;

  AppendResult(long firstLsn, long lastLsn, long timeUnixNanos, boolean duplicate, long logId) {
    this.firstLsn = firstLsn;
    this.lastLsn = lastLsn;
    this.timeUnixNanos = timeUnixNanos;
    this.duplicate = duplicate;
    this.logId = logId;
  }

  public long firstLsn() {
    return firstLsn;
  }

  public long lastLsn() {
    return lastLsn;
  }

  /** The time that the daemon gave them. */
  public long timeUnixNanos() {
    return timeUnixNanos;
  }

  /** Whether they had been stored by an earlier attempt, and nothing was written now. */
  public boolean duplicate() {
    return duplicate;
  }

  /** The log's id, which is never reused. */
  public long logId() {
    return logId;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof AppendResult that
        && firstLsn == that.firstLsn
        && lastLsn == that.lastLsn
        && timeUnixNanos == that.timeUnixNanos
        && duplicate == that.duplicate
        && logId == that.logId;
  }

  @Override
  public int hashCode() {
    return Objects.hash(firstLsn, lastLsn, timeUnixNanos, duplicate, logId);
  }

  @Override
  public String toString() {
    return "AppendResult[firstLsn=%s, lastLsn=%s, timeUnixNanos=%s, duplicate=%s, logId=%s]"
        .formatted(firstLsn, lastLsn, timeUnixNanos, duplicate, logId);
  }
}
