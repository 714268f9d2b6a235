package dev.firmlog;

import java.util.OptionalLong;

/** The conditions of an append. Immutable; start from {@link #NONE}. */
public final class AppendOptions {
  public static final AppendOptions NONE = new AppendOptions(0, 0, 0, OptionalLong.empty());

  private final long logId;
  private final long fenceToken;
  private final long expectedNextLsn;
  private final OptionalLong expectedKeyLsn;

  private AppendOptions(
      long logId, long fenceToken, long expectedNextLsn, OptionalLong expectedKeyLsn) {
    this.logId = logId;
    this.fenceToken = fenceToken;
    this.expectedNextLsn = expectedNextLsn;
    this.expectedKeyLsn = expectedKeyLsn;
  }

  /** If not 0, the id that the log must have. A writer always uses its own. */
  public AppendOptions withLogId(long id) {
    return new AppendOptions(id, fenceToken, expectedNextLsn, expectedKeyLsn);
  }

  /** The log's token. Where this is 0 a writer uses its own. */
  public AppendOptions withFenceToken(long token) {
    return new AppendOptions(logId, token, expectedNextLsn, expectedKeyLsn);
  }

  /** If not 0, the LSN that the first record must get. */
  public AppendOptions withExpectedNextLsn(long lsn) {
    return new AppendOptions(logId, fenceToken, lsn, expectedKeyLsn);
  }

  /** The LSN of the last record with the records' key; 0 means that the key is new. */
  public AppendOptions withExpectedKeyLsn(long lsn) {
    return new AppendOptions(logId, fenceToken, expectedNextLsn, OptionalLong.of(lsn));
  }

  long logId() {
    return logId;
  }

  long fenceToken() {
    return fenceToken;
  }

  long expectedNextLsn() {
    return expectedNextLsn;
  }

  OptionalLong expectedKeyLsn() {
    return expectedKeyLsn;
  }

  boolean expectsLsn() {
    return expectedNextLsn != 0 || expectedKeyLsn.isPresent();
  }
}
