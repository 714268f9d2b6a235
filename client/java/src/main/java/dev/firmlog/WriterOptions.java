package dev.firmlog;

import java.util.Objects;

/**
 * How a {@link LogWriter} appends. Start from {@link #DEFAULT}.
 *
 * @param logId if not 0, the id that the log must have
 * @param producer a name that outlasts the process; empty means a temporary producer
 * @param sequence the named producer's number for the first record; 0 means its next one. A writer
 *     that is given a number never merges appends, so that a later run can repeat them exactly.
 * @param fenceToken the log's token; 0 for a log that was never fenced
 */
public record WriterOptions(long logId, String producer, long sequence, long fenceToken) {
  public static final WriterOptions DEFAULT = new WriterOptions(0, "", 0, 0);

  public WriterOptions {
    Objects.requireNonNull(producer, "producer");
  }

  public WriterOptions withLogId(long id) {
    return new WriterOptions(id, producer, sequence, fenceToken);
  }

  public WriterOptions withProducer(String name) {
    return new WriterOptions(logId, name, sequence, fenceToken);
  }

  public WriterOptions withSequence(long first) {
    return new WriterOptions(logId, producer, first, fenceToken);
  }

  public WriterOptions withFenceToken(long token) {
    return new WriterOptions(logId, producer, sequence, token);
  }
}
