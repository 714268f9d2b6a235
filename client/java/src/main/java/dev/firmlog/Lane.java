package dev.firmlog;

import dev.firmlog.v1.Reason;

/** One writer's appends, or all the independent ones to one log. The pipeline's lock guards it. */
final class Lane {
  final String log;
  final boolean isWriter;

  /** The defaults, for independent appends. */
  final WriterOptions options;

  /** 0 while it is not known. A writer's never changes. */
  long logId;

  long nextSequence;
  Batch newest;

  /** The writer takes no more appends. */
  volatile boolean closed;

  /** A writer's batches past this number must not commit. */
  long stoppedAt = Long.MAX_VALUE;

  /** What stopped the writer, or null. */
  FirmlogException failure;

  /** {@code writer} is null for independent appends. */
  Lane(String log, long logId, WriterOptions writer, long nextSequence) {
    this.log = log;
    this.logId = logId;
    this.nextSequence = nextSequence;
    isWriter = writer != null;
    options = isWriter ? writer : WriterOptions.DEFAULT;
  }

  boolean isNamed() {
    return !options.producer().isEmpty();
  }

  void checkUsable() {
    if (closed || failure != null) {
      throw closed ? Errors.refusal(Reason.REASON_CANCELLED, "the writer was closed") : aborted();
    }
  }

  FirmlogException aborted() {
    return Errors.refusal(
        Reason.REASON_ABORTED, "an earlier append of this writer failed: " + failure.detail());
  }

  /** A writer keeps its earliest failure. */
  void stop(long number, FirmlogException error) {
    if (isWriter && number < stoppedAt) {
      stoppedAt = number;
      failure = error;
    }
  }
}
