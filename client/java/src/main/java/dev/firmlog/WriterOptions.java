package dev.firmlog;

import java.util.Objects;

/** How a {@link LogWriter} appends. Immutable; start from {@link #DEFAULT}. */
public final class WriterOptions {
  public static final WriterOptions DEFAULT = new WriterOptions(0, "", 0, 0);

  private final long logId;
  private final String producer;
  private final long sequence;
  private final long fenceToken;

  private WriterOptions(long logId, String producer, long sequence, long fenceToken) {
    this.logId = logId;
    this.producer = producer;
    this.sequence = sequence;
    this.fenceToken = fenceToken;
  }

  /** If not 0, the id that the log must have. */
  public WriterOptions withLogId(long id) {
    return new WriterOptions(id, producer, sequence, fenceToken);
  }

  /** A name that outlasts the process. Empty means none. */
  public WriterOptions withProducer(String name) {
    return new WriterOptions(logId, Objects.requireNonNull(name, "producer"), sequence, fenceToken);
  }

  /**
   * The named producer's number for the first record; 0 means its next one. A writer that is given
   * a number never merges appends, so that a later run can repeat them exactly.
   */
  public WriterOptions withSequence(long first) {
    return new WriterOptions(logId, producer, first, fenceToken);
  }

  /** The log's token; 0 for a log that was never fenced. */
  public WriterOptions withFenceToken(long token) {
    return new WriterOptions(logId, producer, sequence, token);
  }

  long logId() {
    return logId;
  }

  String producer() {
    return producer;
  }

  long sequence() {
    return sequence;
  }

  long fenceToken() {
    return fenceToken;
  }
}
