package dev.firmlog;

import java.util.Objects;
import java.util.OptionalLong;

/**
 * The conditions of an append. Start from {@link #NONE}.
 *
 * @param logId if not 0, the id that the log must have; a writer always uses its own
 * @param fenceToken the log's token; where this is 0 a writer uses its own
 * @param expectedNextLsn if not 0, the LSN that the first record must get
 * @param expectedKeyLsn the LSN of the last record with the records' key; 0 means that it is new
 */
public record AppendOptions(
    long logId, long fenceToken, long expectedNextLsn, OptionalLong expectedKeyLsn) {
  public static final AppendOptions NONE = new AppendOptions(0, 0, 0, OptionalLong.empty());

  public AppendOptions {
    Objects.requireNonNull(expectedKeyLsn, "expectedKeyLsn");
  }

  public AppendOptions withLogId(long id) {
    return new AppendOptions(id, fenceToken, expectedNextLsn, expectedKeyLsn);
  }

  public AppendOptions withFenceToken(long token) {
    return new AppendOptions(logId, token, expectedNextLsn, expectedKeyLsn);
  }

  public AppendOptions withExpectedNextLsn(long lsn) {
    return new AppendOptions(logId, fenceToken, lsn, expectedKeyLsn);
  }

  public AppendOptions withExpectedKeyLsn(long lsn) {
    return new AppendOptions(logId, fenceToken, expectedNextLsn, OptionalLong.of(lsn));
  }

  boolean expectsLsn() {
    return expectedNextLsn != 0 || expectedKeyLsn.isPresent();
  }
}
